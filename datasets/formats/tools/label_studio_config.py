"""Label Studio's labelling config: the XML that declares a project's image, labels and fields."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element, SubElement, indent

from datasets.formats import syntax
from datasets.formats.class_names import normalize_name
from ftsite.errors import UserError

# The result type of each control that draws labelled regions -> its XML tag.
REGION_TAGS = {
    "polygonlabels": "PolygonLabels",
    "brushlabels": "BrushLabels",
    "rectanglelabels": "RectangleLabels",
}


@dataclass(frozen=True)
class Control:
    """A tag that draws regions. `labels` maps normalised names to values; None allows any."""

    name: str
    labels: Mapping[str, str] | None = None

    def find_label(self, class_name: str) -> str | None:
        """Return the config's spelling of `class_name`, or None if it has no such label."""
        return class_name if self.labels is None else self.labels.get(normalize_name(class_name))


@dataclass(frozen=True)
class LabelConfig:
    """The <Image> tag's name, the key of its URL in a task's data, and controls by result type.

    The defaults describe the config that `create_label_config` returns.
    """

    image_name: str = "image"
    data_key: str = "image"
    controls: Mapping[str, Control] = field(
        default_factory=lambda: {result_type: Control(result_type) for result_type in REGION_TAGS}
    )


def create_label_config(class_names: Iterable[str], attribute_names: Iterable[str] = ()) -> str:
    """Return a config with polygons, brushes and rectangles, and a text field per attribute."""
    config, class_names, view = LabelConfig(), list(class_names), Element("View")
    SubElement(view, "Image", name=config.image_name, value=f"${config.data_key}", zoom="true")
    for result_type, control in config.controls.items():
        SubElement(view, "Header", value=REGION_TAGS[result_type].removesuffix("Labels"))
        tag = SubElement(
            view, REGION_TAGS[result_type], name=control.name, toName=config.image_name
        )
        for class_name in class_names:
            SubElement(tag, "Label", value=class_name)
    for name in attribute_names:
        fields = {"perRegion": "true", "editable": "true", "maxSubmissions": "1"}
        SubElement(view, "TextArea", fields, name=name, toName=config.image_name, placeholder=name)
    indent(view)
    return syntax.serialize_xml(view)


def parse_label_config(xml: str) -> LabelConfig:
    """Return the first <Image> that has a control in `REGION_TAGS`, or raise `UserError`."""
    root = syntax.parse_xml(xml.encode())
    for image in root.iter("Image"):
        controls: dict[str, Control] = {}
        for element in root.iter():
            result_type = element.tag.lower()
            if result_type in REGION_TAGS and element.get("toName") == image.get("name"):
                labels = {
                    normalize_name(label.get("value", "")): label.get("alias")
                    or label.get("value", "")
                    for label in element.iter("Label")
                }
                controls.setdefault(result_type, Control(element.get("name", ""), labels))
        if controls:
            return LabelConfig(image.get("name", ""), image.get("value", "").lstrip("$"), controls)
    tags = ", ".join(f"<{tag}>" for tag in REGION_TAGS.values())
    raise UserError(f"The labelling config needs an <Image> with one of {tags}.")
