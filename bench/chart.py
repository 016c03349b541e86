"""Draws docs/peers.svg from the table of full loads in docs/performance.md. Run it after changing that table."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
NAMES_WIDTH, PANEL_WIDTH, LONGEST_BAR, ROW_HEIGHT, TOP = 110, 200, 140, 22, 56


def read_table() -> tuple[list[str], dict[str, list[float]]]:
    section = (DOCS / "performance.md").read_text().partition("## Beside the peers")[2]
    head, _, *lines = section[section.index("\n|") + 1 :].partition("\n\n")[0].splitlines()
    seconds = {line.split("|")[1].strip(): [float(s) for s in re.findall(r"\| ([\d.]+) s", line)] for line in lines}
    return [cell.strip().replace("`", "") for cell in head.split("|")[2:-1]], {k: v for k, v in seconds.items() if v}


def draw(tables: list[str], seconds: dict[str, list[float]]) -> str:
    width, height = NAMES_WIDTH + PANEL_WIDTH * len(tables), TOP + ROW_HEIGHT * len(seconds) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif"'
        ' font-size="13"><rect width="100%" height="100%" fill="white"/>',
        '<text x="8" y="20" font-weight="bold">Seconds for a full load; each table has its own scale</text>',
    ]
    for column, table in enumerate(tables):
        parts.append(f'<text x="{NAMES_WIDTH + PANEL_WIDTH * column}" y="{TOP - 10}">{table}</text>')
    for row, (tool, times) in enumerate(sorted(seconds.items(), key=lambda entry: sum(entry[1]))):
        y = TOP + ROW_HEIGHT * row
        colour = "#0b6e99" if tool.startswith("tidegate") else "#444" if tool == "The floor" else "#b4b4b4"
        parts.append(f'<text x="8" y="{y + 13}">{tool}</text>')
        for column, time in enumerate(times):
            x = NAMES_WIDTH + PANEL_WIDTH * column
            length = round(LONGEST_BAR * time / max(others[column] for others in seconds.values()), 1)
            bar = f'<rect x="{x}" y="{y}" width="{length}" height="16" fill="{colour}"/>'
            parts.append(f'{bar}<text x="{x + length + 4:.0f}" y="{y + 13}">{time:.3g}</text>')
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "peers.svg").write_text(draw(*read_table()))
