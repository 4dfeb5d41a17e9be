"""Annotation formats, converted to and from the format-neutral scene model. No Django imports.

`reading` and `writing` are the entry points. A format is one module listed in `registry`: it parses
its files into `inbound.raw_annotations.RawAnnotation` and serialises
`outbound.export_item.ExportItem`. All other logic is shared between the formats.
"""
