"""The rows of Tables 1 to 5, 8 and 9: each row's settings and published results on LMO."""

from collections.abc import Mapping
from dataclasses import dataclass

from parsing.engine.config import INFERENCE_SECTIONS, PRESETS, Config

BASE_CONFIG = PRESETS["paper"].changed({"classic.detectors": "svm"})
"""The paper's tables use exemplar-SVMs."""


@dataclass(frozen=True)
class TableColumn:
    heading: str
    measures: tuple[str, ...]


@dataclass(frozen=True)
class TableRow:
    """One experiment. `paper_cells` has the published value of each column.

    If `round` is set, the row reports the measures after that round of alternation.
    """

    name: str
    changes: Mapping[str, object]
    paper_cells: tuple[str, ...]
    round: int | None = None

    @property
    def inference_changes(self) -> dict[str, object]:
        return {
            key: value for key, value in self.changes.items() if key.startswith(INFERENCE_SECTIONS)
        }

    def build_config(self, base_config: Config) -> Config:
        return base_config.changed(self.changes)

    def build_training_config(self, base_config: Config) -> Config:
        """Return the config without `inference_changes`, so that rows can share a model."""
        return base_config.changed(
            {key: value for key, value in self.changes.items() if key not in self.inference_changes}
        )


@dataclass(frozen=True)
class Table:
    number: int
    title: str
    columns: tuple[TableColumn, ...]
    rows: tuple[TableRow, ...]


def _make_pixel_row(
    name: str,
    paper_results: str,
    *,
    terms: str = "both",
    combination: str = "approximate_rbf",
    crf: str = "none",
    spatial_prior: bool = False,
    detectors: str = "",
) -> TableRow:
    """Return a row of Tables 1 to 5, which score the initial pixel labels."""
    changes = {"classic.terms": terms, "classic.combination": combination, "crf.kind": crf}
    changes |= {"classic.detectors": detectors} if detectors else {}
    prior_changes = {} if spatial_prior else {"crf.spatial_prior": 0}
    return TableRow(
        name, {**changes, **prior_changes, "instances.rounds": 0}, tuple(paper_results.split())
    )


def _make_instance_row(
    name: str, selection: str, paper_results: str, round: int | None = None
) -> TableRow:
    """Return a row of Table 8 or 9, which run the full pipeline."""
    changes = {
        **_INITIAL_PARSE_ROW.changes,
        "instances.rounds": 3,
        "instances.selection": selection,
    }
    return TableRow(name, changes, tuple(paper_results.split(", ")), round)


_GRAPH_CUT = "graph_cut"
_PIXEL_COLUMNS = TableColumn("Per-pixel", ("per_pixel",)), TableColumn("Per-class", ("per_class",))
_INSTANCE_COLUMNS = (
    TableColumn("Object P/R", ("object_precision", "object_recall")),
    TableColumn("Pixel P/R", ("pixel_precision", "pixel_recall")),
    *_PIXEL_COLUMNS,
)
_INITIAL_PARSE_ROW = _make_pixel_row(
    "Combined SVM + SP CRF", "78.6 39.4", crf=_GRAPH_CUT, spatial_prior=True
)

FIGURE_10 = {
    "Detector": _make_pixel_row("Detector SVM CRF", "71.1 26.7", terms="detector", crf=_GRAPH_CUT),
    "Region": _make_pixel_row("Region SVM CRF", "77.7 32.8", terms="region", crf=_GRAPH_CUT),
    "Combined": _make_pixel_row("Region + Detector SVM CRF", "78.6 39.2", crf=_GRAPH_CUT),
}

TABLES = (
    Table(
        1,
        "Data terms",
        _PIXEL_COLUMNS,
        (
            _make_pixel_row("Detector ML", "65.1 25.8", terms="detector", combination="likelihood"),
            _make_pixel_row("Detector SVM", "62.5 25.4", terms="detector"),
            FIGURE_10["Detector"],
            _make_pixel_row("Region ML", "74.1 30.2", terms="region", combination="likelihood"),
            _make_pixel_row("Region SVM", "75.0 35.9", terms="region"),
            FIGURE_10["Region"],
            _make_pixel_row("Region + Thing SVM", "74.4 36.9", terms="region_things"),
            _make_pixel_row(
                "Region + Thing SVM CRF", "77.5 35.7", terms="region_things", crf=_GRAPH_CUT
            ),
            _make_pixel_row("Region + Detector SVM", "75.6 41.1"),
            FIGURE_10["Combined"],
        ),
    ),
    Table(
        2,
        "Exemplar-SVMs and LDA",
        _PIXEL_COLUMNS,
        (
            _make_pixel_row("E-SVM", "75.6 41.1", detectors="svm"),
            _make_pixel_row("E-SVM CRF", "78.6 39.2", detectors="svm", crf=_GRAPH_CUT),
            _make_pixel_row("LDA", "77.1 41.5", detectors="lda"),
            _make_pixel_row("LDA CRF", "78.4 40.9", detectors="lda", crf=_GRAPH_CUT),
        ),
    ),
    Table(
        3,
        "Kernels of the combination SVM",
        _PIXEL_COLUMNS,
        (
            _make_pixel_row("Linear", "75.4 40.0", combination="linear"),
            _make_pixel_row("Linear CRF", "77.5 40.2", combination="linear", crf=_GRAPH_CUT),
            _make_pixel_row("Approx. RBF", "75.6 41.1"),
            _make_pixel_row("Approx. RBF CRF", "78.6 39.2", crf=_GRAPH_CUT),
            _make_pixel_row("Exact RBF", "75.4 41.6", combination="exact_rbf"),
            _make_pixel_row("Exact RBF CRF", "77.6 42.0", combination="exact_rbf", crf=_GRAPH_CUT),
        ),
    ),
    Table(
        4,
        "8-connected and dense CRFs",
        _PIXEL_COLUMNS,
        (
            _make_pixel_row("Combined SVM", "75.6 41.1"),
            _make_pixel_row("Combined SVM CRF 8-conn", "78.6 39.2", crf=_GRAPH_CUT),
            _make_pixel_row("Combined SVM Dense CRF", "78.0 39.8", crf="dense"),
        ),
    ),
    Table(
        5,
        "The spatial prior",
        _PIXEL_COLUMNS,
        (
            _make_pixel_row("Combined SVM", "75.6 41.1"),
            _make_pixel_row("Combined SVM CRF", "78.6 39.2", crf=_GRAPH_CUT),
            _make_pixel_row("Combined SVM + SP", "76.2 41.0", spatial_prior=True),
            _INITIAL_PARSE_ROW,
        ),
    ),
    Table(
        8,
        "Instance inference",
        (TableColumn("Instances", ("instances",)), *_INSTANCE_COLUMNS),
        (
            TableRow(
                "Initial Pixel Parse",
                _INITIAL_PARSE_ROW.changes,
                ("", "", "", *_INITIAL_PARSE_ROW.paper_cells),
            ),
            _make_instance_row(
                "NMS Detector", "nms_detector", "13734, 3.1 / 21.4, 58.0 / 50.5, 77.8, 39.1"
            ),
            _make_instance_row("NMS SVM", "nms_svm", "3236, 11.8 / 18.4, 75.7 / 62.0, 78.1, 38.8"),
            _make_instance_row("Greedy", "greedy", "912, 44.4 / 20.0, 75.4 / 71.8, 78.4, 38.5", 3),
            _make_instance_row("Exact", "exact", "990, 42.8 / 21.1, 75.4 / 71.9, 78.5, 38.7", 3),
        ),
    ),
    Table(
        9,
        "Rounds of alternation",
        _INSTANCE_COLUMNS,
        (
            _make_instance_row(
                "Greedy, round 1", "greedy", "43.9 / 20.1, 75.6 / 71.8, 78.6, 39.4", 1
            ),
            _make_instance_row(
                "Greedy, round 2", "greedy", "44.1 / 20.1, 75.4 / 71.8, 78.5, 38.7", 2
            ),
            _make_instance_row(
                "Greedy, round 3", "greedy", "44.4 / 20.0, 75.4 / 71.8, 78.4, 38.5", 3
            ),
            _make_instance_row(
                "Exact, round 1", "exact", "42.8 / 21.0, 75.4 / 71.5, 78.6, 39.4", 1
            ),
            _make_instance_row(
                "Exact, round 2", "exact", "42.7 / 21.0, 75.3 / 71.6, 78.4, 38.6", 2
            ),
            _make_instance_row(
                "Exact, round 3", "exact", "42.8 / 21.1, 75.4 / 71.9, 78.5, 38.7", 3
            ),
        ),
    ),
)

ALL_ROWS = [row for table in TABLES for row in table.rows]
ROW_SETTING_KEYS = frozenset(_INITIAL_PARSE_ROW.changes) | {"instances.selection"}
"""The settings that each row sets. All others are shared by the rows and can be overridden."""
