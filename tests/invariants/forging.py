"""Change a model file one value at a time."""

import hashlib
import io
import json
import zipfile

import numpy as np

VALUES = (-1, 0, 1, 3, 10**9, 10**30, 0.5, {"float": "nan"}, "", "x", None, True, [])
RESHAPINGS = (
    lambda a: a[:-1],
    lambda a: a[..., :-1],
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

    def forge(record, field, value, target):
        more, kept = list(arrays), record["fields"][field]
        if callable(value):
            with np.errstate(all="ignore"):
                more.append(value(arrays[kept["array"]]))
            value = {"array": len(arrays)}
        record["fields"][field] = value
        packed(target, document, more)
        record["fields"][field] = kept
        return target

    for record in _headline_first(records):
        for field, old in record["fields"].items():
            if isinstance(old, dict) and "array" in old:
                values = RESHAPINGS if arrays[old["array"]].size else ()
            elif isinstance(old, list):
                values = (old[1:], old[:-1], old + old, old[::-1], [])
            else:
                values = VALUES
            for index, value in enumerate(values):
                name = f"{record['type']}.{field}#{index}"
                yield name, lambda target, change=(record, field, value): forge(*change, target)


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
