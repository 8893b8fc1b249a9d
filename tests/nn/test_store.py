import json
import struct
from dataclasses import dataclass

import numpy as np
import pytest
import safetensors.numpy

from partwise.errors import PartwiseError
from partwise.nn.store import (
    BUNDLED,
    FORMAT,
    LABELLER,
    SPLITTER,
    encode_model,
    from_record,
    open_model,
    read_header,
    to_record,
)

HEADER = {"format": FORMAT, "kind": SPLITTER.name, "features": SPLITTER.features}
EMPTY = {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}


def model_with(array, header=None):
    text = json.dumps({"__metadata__": {"partwise": header or json.dumps(HEADER)}, "a": array}).encode()
    return struct.pack("<Q", len(text)) + text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (encode_model(SPLITTER, {}, {"a": np.ones(9)})[:-8], "cut short"),
        (struct.pack("<Q", 2**60) + b"{}", "not a partwise model"),
        (model_with(EMPTY | {"shape": [2**20, 2**20], "data_offsets": [0, 2**42]}), "cut short"),
        (model_with(EMPTY | {"shape": [0, 2**62, 2**62]}), "damaged"),
        (model_with(EMPTY, "[" * 100_000), "not a partwise model"),
        (model_with(EMPTY, json.dumps({"format": "partwise-model/9\n"})), "upgrade partwise"),
        (encode_model(SPLITTER, {}, {"a": np.array([np.inf])}), "damaged"),
        (encode_model(SPLITTER, {}, {"b": np.ones(1)}), "damaged"),
        (encode_model(LABELLER, {}, {"a": np.ones(1)}), "not a model for splitting, but a model for naming parts"),
        (encode_model(SPLITTER._replace(features=99), {}, {"a": np.ones(1)}), "version 99 .* upgrade partwise"),
        (encode_model(SPLITTER._replace(features=0), {}, {"a": np.ones(1)}), "version 0 .* train it again"),
    ],
    ids=["cut", "huge header", "huge", "huge and empty", "deep", "format", "inf", "key", "kind", "newer", "older"],
)
def test_a_bad_model_gets_one_line_that_names_the_file(tmp_path, content, cause):
    (path := tmp_path / "model").write_bytes(content)
    with pytest.raises(PartwiseError, match=cause) as caught, open_model(path, SPLITTER) as (_, arrays):
        arrays["a"]
    assert str(caught.value).startswith(f"{path}: ") and "\n" not in str(caught.value)


def test_new_features_of_one_kind_leave_other_kinds_open(tmp_path):
    (path := tmp_path / "model").write_bytes(encode_model(LABELLER._replace(features=7), {}, {"a": np.ones(2)}))
    with open_model(path, LABELLER._replace(features=7)) as (header, arrays):
        assert header["features"] == 7 and arrays["a"].tolist() == [1, 1]
    with open_model(BUNDLED / "split.safetensors", SPLITTER) as (header, _):
        assert header["features"] == SPLITTER.features


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"task": "label"}, "label"),
        ({"task": "split"}, "split"),
        ({"task": "split", "network": {}}, "split network"),
        ({"task": "search", "settings": {"layers": ["PartNetwork", "RowNorm", "MaskHead"]}}, "search"),
    ],
)
def test_format_1_is_migrated(tmp_path, fields, kind):
    metadata = {"partwise": json.dumps({"format": "partwise-model/1", **fields})}
    safetensors.numpy.save_file({"a": np.ones(1)}, path := tmp_path / "model", metadata)
    header = read_header(path)
    assert (header["format"], header["kind"], header["features"]) == (FORMAT, kind, 1)


def test_a_record_is_stored_by_its_keys_and_not_by_its_attributes():
    @dataclass
    class Renamed:
        std: float
        extra: int = 3
        KEYS = {"std": "spread", "extra": "extra"}  # noqa: RUF012

    assert to_record(Renamed(2.0)) == {"spread": 2.0, "extra": 3}
    assert from_record(Renamed, {"spread": 2.0}) == Renamed(2.0)
