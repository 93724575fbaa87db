"""A summary in a few plain lines."""

from clusterjury.report.text import aligned, plain
from clusterjury.report.wording import UNITS, Summary, counted, joined, number, percent

_MOST_CLUSTERS = 30


def render(summary: Summary) -> str:
    rows = counted(summary["n_rows"], UNITS.get(summary["kind"], "row"))
    lines = [
        f"{summary['headline']} ({rows}; verdict: {summary['verdict']}, k = {summary['k']})",
        summary["reason"],
    ]
    if segments := summary["segments"]:
        lines += [
            "",
            f"It can still be cut into {segments['k']} segments, whose borders are a convenience:",
        ]
    shown = segments or summary
    if shown["k"] > 1:
        evidence, noun = shown["evidence"], "segment" if summary["verdict"] == "none" else "cluster"
        on_reruns = evidence["sentences"][: -1 if evidence["held_out"] else None]
        lines += ["", *_clusters(shown["clusters"], noun), "", *on_reruns[:2]]
    elif summary["verdict"] == "none":
        lines.append("For plain segments all the same, give k.")
    for title, table in gain_tables(shown).items():
        lines += ["", title, *aligned(table[: _MOST_CLUSTERS + 1]).splitlines(), ""]
    if shown["guarantee"]:
        lines.append(shown["guarantee"]["sentence"])
    if matter := [column["name"] for column in shown["columns"] if column["relevance"]]:
        lines.append(f"Columns that matter: {joined(matter)}")
    if aside := [f"{plain(name, 30)}, as {why}" for name, why in summary["set_aside"].items()]:
        lines.append(f"Set aside: {joined(aside, 5, '; ')}")
    return "\n".join(map(plain, lines)).rstrip()


def gain_tables(summary: Summary) -> dict[str, list[list[str]]]:
    """By title, for the target's mean or its first few answers."""
    tables = {}
    for each in summary["gains"][:3]:
        figure = "mean" if each["level"] is None else "rate"
        outcome = ": ".join(plain(x, 40) for x in (each["column"], each["level"]) if x)
        rows = [["cluster", "rows", figure, "lift", "cumulative rows", "cumulative gain"]]
        tables[f"{outcome}, on held-out rows ({figure} {each['shown'][0]} overall)"] = rows + [
            [
                *(str(row["cluster"]), number(row["base"], 0), each["shown"][1 + row["cluster"]]),
                *(
                    number(row["lift"], 2),
                    percent(row["cumulative_share"]),
                    percent(row["cumulative_gain"]),
                ),
            ]
            for row in each["clusters"]
        ]
    return tables


def _clusters(clusters: list[Summary], noun: str) -> list[str]:
    has_examples = clusters[0]["example"] is not None
    head = f"{noun}       size  share  stability  grade     came back"
    lines = [f"{head}{'  typical row' * has_examples}  name"]
    for each in clusters[:_MOST_CLUSTERS]:
        stability = "-" if each["stability"] is None else f"{each['stability']:.2f}"
        figures = f"{each['cluster']:7} {each['size']:10,} {percent(each['share']):>6}"
        count = f"{each['came_back']} of {each['reruns']}" if each["grade"] else "-"
        figures += f" {stability:>10}  {each['grade'] or '-':8} {count:>10}"
        figures += f" {each['example'] + 1:12}" if has_examples else ""
        lines.append(f"{figures}  {plain(each.get('name', ''), 70)}".rstrip())
    if len(clusters) > _MOST_CLUSTERS:
        lines.append(f"and {counted(len(clusters) - _MOST_CLUSTERS, f'more {noun}')}")
    return lines
