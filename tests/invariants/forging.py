"""Change a model file one value at a time."""

import hashlib
import io
import json
import zipfile
from functools import partial
from itertools import combinations

import numpy as np

VALUES = (-1, 0, 1, 3, 1000, 10**9, 10**30, 0.5, {"float": "nan"}, "", "x", None, True, [])
CUTS = (lambda a: a[:-1], lambda a: a[..., :-1], lambda a: a[:1])
RESHAPINGS = (
    *CUTS,
    lambda a: a[:0],
    lambda a: a[None],
    lambda a: a.flat[0],
    lambda a: np.concatenate([a, a]),
    lambda a: np.concatenate([a, a], axis=-1),
    lambda a: a.astype(np.int64) + 10**9,
    lambda a: a.astype(np.int64) - 10**9,
    lambda a: np.where(a == a.max(), 10**9, a.astype(np.result_type(a, np.int64))),
    lambda a: a * np.nan,
    lambda a: -1.0 * a,
    np.zeros_like,
)


def unpacked(path):
    """(document, arrays)"""
    with zipfile.ZipFile(path) as archive:
        arrays = [np.load(archive.open(n)) for n in archive.namelist() if n.endswith(".npy")]
        return json.loads(archive.read("model.json")), arrays


def packed(path, document, arrays, digest=None):
    """Write a model file, by default with the digest that a forger would give it."""
    members = {"model.json": json.dumps(document).encode()}
    for index, array in enumerate(arrays):
        np.save(content := io.BytesIO(), array)
        members[f"{index}.npy"] = content.getvalue()
    members["sha256"] = digest or hashlib.sha256(b"".join(members.values())).hexdigest()
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def forgeries(path):
    """(name, function that writes it to a path), for each field of each type of record."""
    document, arrays = unpacked(path)
    records = document["records"]

    def forge(record, changes, target):
        """A change that is a function applies to every array in its field."""
        more, kept = list(arrays), record["fields"]

        def reshaped(value, change):
            if isinstance(value, list):
                return [reshaped(each, change) for each in value]
            with np.errstate(all="ignore"):
                more.append(change(arrays[value["array"]]))
            return {"array": len(more) - 1}

        record["fields"] = kept | {
            field: reshaped(kept[field], value) if callable(value) else value
            for field, value in changes.items()
        }
        packed(target, document, more)
        record["fields"] = kept
        return target

    def holds_arrays(value):
        if isinstance(value, list):
            return bool(value) and all(map(holds_arrays, value))
        return isinstance(value, dict) and "array" in value and arrays[value["array"]].size > 0

    for record in _headline_first(records):
        fields, changes = record["fields"], []
        for field, old in fields.items():
            values = RESHAPINGS if holds_arrays(old) else () if isinstance(old, list) else VALUES
            if isinstance(old, list):
                values += (old[1:], old[:-1], old + old, old[::-1], [])
            changes += [{field: value} for value in values]
        # Arrays that are cut alike get past a check that they match each other.
        shaped = [field for field, old in fields.items() if holds_arrays(old)]
        for count in range(2, min(len(shaped), 4) + 1):
            changes += [
                dict.fromkeys(some, cut) for some in combinations(shaped, count) for cut in CUTS
            ]
        for index, change in enumerate(changes):
            yield f"{record['type']}.{'+'.join(change)}#{index}", partial(forge, record, change)


def _headline_first(records):
    """One record of each type, from the level that predicts where it has one."""
    root = records[-1]["fields"]

    def below(value):
        if isinstance(value, dict) and "record" in value:
            yield (record := records[value["record"]])
            yield from below(record["fields"])
        elif isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                yield from below(item)

    views = [v for v in root.get("views", ()) if records[v["record"]]["fields"]["evidence"]]
    return {each["type"]: each for each in reversed([*below(views), *records])}.values()
