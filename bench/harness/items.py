"""A seeded table of sales items, 60 columns and 529 characters wide.

It exists twice: as ZITEMS in a sandbox, and as pages of RFC_READ_TABLE on disk for the peers.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import orjson

from harness.bench import Bench
from harness.server import Server, serve

TABLE = "ZITEMS"
ROWS = 500_000
PAGE_ROWS = 50_000
ITEMS_IN_ORDER = 5
KEY = ["MANDT", "VBELN", "POSNR"]
WORDS = """Senior Lead Junior Sales Finance Engineer Analyst Manager Pumpe Ventil Gehäuse Schraube
    Steel Copper Assembly Service Kit Motor Sensor Cable Müller Nord Süd Global Retail"""
# Name, width, different values, and the share of blanks.
CODES = """PMATN 18 500 .95, CHARG 10 50000 .7, MATKL 9 200 0, PSTYV 4 12 0, POSAR 1 3 .9,
    LFREL 1 1 .5, FKREL 1 4 .1, ABGRU 2 8 .93, PRODH 18 400 .3, ZIEME 3 6 0, MEINS 3 6 0,
    VRKME 3 6 0, SPART 2 8 0, GSBER 4 10 .6, WAERK 5 6 0, GEWEI 3 3 .1, VOLEH 3 3 .5,
    VGBEL 10 60000 .7, WERKS 4 30 0, LGORT 4 40 .4, VSTEL 4 20 0, ROUTE 6 150 .3, ERNAM 12 300 0,
    KDMAT 35 5000 .9, PRCTR 10 200 .1, EAN11 18 20000 .6, KONDM 2 9 .5, KTGRM 2 4 .1,
    MVGR1 3 12 .7, MVGR2 3 12 .9, AUFNR 12 9000 .95, BWTAR 10 4 .97, SOBKZ 1 2 .95, MTVFP 2 4 0"""
# Name, width and different values.
NUMBERS = "UEPOS 6 2, GRPOS 6 1, VGPOS 6 5, LPRIO 2 3, PS_PSP_PNR 8 2"
# Name, and the share of initial dates.
DATES = "ERDAT 0, AEDAT .6, STADAT .8, CMPDT .3, ABDAT .98"
# Name, digits, decimals, largest value, and the share of zeros.
AMOUNTS = """NETWR 15 2 1e5 .02, KWMENG 15 3 500 0, NETPR 11 2 2e3 .02, BRGEW 15 3 900 .2,
    NTGEW 15 3 800 .2, VOLUM 15 3 50 .6, WAVWR 13 2 6e4 .3, MWSBP 13 2 2e4 .3,
    ZMENG 13 3 100 .95, KZWI1 13 2 1e5 .8"""


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    width: int
    value: Callable[[int], str]
    scale: int = 0

    def definition(self, suffix: str = "") -> str:
        """Its line in a table definition of the sandbox."""
        types = {"C": f"CHAR {self.width}", "N": f"NUMC {self.width}", "D": "DATS"}
        kind = types.get(self.kind, f"DEC {self.width},{self.scale}")
        marker = "*" if self.name in KEY else ""
        return f"{marker}{self.name}{suffix} {'CLNT' if self.name == 'MANDT' else kind}"

    def slot(self, value: str) -> str:
        if self.kind != "P":
            return value.ljust(self.width)
        return (f"{value[1:]}-" if value[0] == "-" else f"{value} ").rjust(self.width)


def entries(listing: str) -> list[list[str]]:
    return [entry.split() for entry in listing.split(",")]


def columns() -> list[Column]:
    generator = random.Random(43)
    draw = generator.random
    days = [f"{date(2015, 1, 1) + timedelta(count):%Y%m%d}" for count in range(3650)]

    def text(name: str, width: int, pool: Sequence[str], blanks: float) -> Column:
        # Early entries are commoner, as with real materials.
        def value(_: int) -> str:
            return "" if draw() < blanks else pool[int(draw() * draw() * len(pool))]

        return Column(name, "C", width, value)

    def code(name: str, width: int, count: int, blanks: float) -> Column:
        signs, length = "ABCDEFGH0123456789", min(width, 10)
        pool = ["".join(generator.choices(signs, k=length)) for _ in range(count)]
        return text(name, width, pool, blanks)

    def number(name: str, width: int, count: int) -> Column:
        return Column(name, "N", width, lambda _: f"{int(draw() * count) * 10:0{width}}")

    def day(name: str, initial: float) -> Column:
        def value(row: int) -> str:
            return "00000000" if draw() < initial else days[(row // 150 + int(draw() * 30)) % 3650]

        return Column(name, "D", 8, value)

    def amount(name: str, width: int, scale: int, largest: float, zeros: float) -> Column:
        def value(_: int) -> str:
            size = 0 if draw() < zeros else round(draw() * draw() * largest, scale)
            return f"{-size if size and draw() < 0.05 else size:.{scale}f}"

        return Column(name, "P", width, value, scale)

    materials = [f"{count * 7 + 10:018}" for count in range(20_000)]
    texts = [" ".join(generator.sample(WORDS.split(), 4)) for _ in materials]
    return [
        Column("MANDT", "C", 3, lambda _: "100"),
        Column("VBELN", "C", 10, lambda row: f"{4_000_000 + row // ITEMS_IN_ORDER:010}"),
        Column("POSNR", "N", 6, lambda row: f"{(row % ITEMS_IN_ORDER + 1) * 10:06}"),
        text("MATNR", 18, materials, 0),
        text("MATWA", 18, materials, 0.3),
        text("ARKTX", 40, texts, 0),
        *(code(n, int(width), int(count), float(b)) for n, width, count, b in entries(CODES)),
        *(number(name, int(width), int(count)) for name, width, count in entries(NUMBERS)),
        *(day(name, float(initial)) for name, initial in entries(DATES)),
        *(amount(n, int(w), int(s), float(top), float(z)) for n, w, s, top, z in entries(AMOUNTS)),
    ]


def prepare(bench: Bench) -> Path:
    """A folder that `serve` can serve, with `schema.json` and `pages/` in it."""
    return bench.cached("items", lambda folder: generate(bench, folder))


def generate(bench: Bench, folder: Path) -> None:
    layout, rows = columns(), bench.rows(ROWS)
    schema, offset = [], 0
    for each in layout:
        place = {"offset": offset, "length": each.width, "scale": each.scale}
        schema.append({"name": each.name, "type": each.kind, **place})
        offset += each.width
    (folder / "schema.json").write_bytes(orjson.dumps(schema))
    (folder / "pages").mkdir()
    with serve(bench.agent, folder) as server:
        server.define("\n".join([f"table {TABLE}", *(each.definition() for each in layout)]))
        for start in range(0, rows, PAGE_ROWS):
            numbers = range(start, min(rows, start + PAGE_ROWS))
            page = [{each.name: each.value(row) for each in layout} for row in numbers]
            server.control("POST", f"rows/{TABLE}", orjson.dumps(page))
            lines = [
                {"WA": "".join([each.slot(row[each.name]) for each in layout])} for row in page
            ]
            (folder / f"pages/{start:09}.json").write_bytes(orjson.dumps({"DATA": lines}))


def derive(server: Server, name: str, rows: int, order_number: str, width: int = 60) -> None:
    """Defines a table that stores only keys, and takes its other values from ZITEMS when read.

    `order_number` is SQL over `doc`, which counts the orders from 0. Past 60, columns repeat.
    """
    layout = columns()
    keys, values = layout[: len(KEY)], layout[len(KEY) :]
    repeated = [(each, f"_{turn}" if turn else "") for turn in range(width) for each in values]
    repeated = repeated[: width - len(KEY)]
    key_lines = [each.definition() for each in keys]
    selected = [f"k.{key}" for key in KEY] + [f"i.{each.name}" for each, _ in repeated]
    query = f"{', '.join(selected)} FROM {name}_KEYS k LEFT JOIN {TABLE} i ON i.rowid = k.SOURCE"
    value_lines = [each.definition(suffix) for each, suffix in repeated]
    server.define("\n".join([f"table {name}_KEYS", *key_lines, "SOURCE INT4"]))
    server.define("\n".join([f"table {name}", f"select {query}", *key_lines, *value_lines]))
    server.sql(f"""
        DELETE FROM {name}_KEYS;
        WITH RECURSIVE counted (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM counted LIMIT {rows})
        INSERT INTO {name}_KEYS
        SELECT '100', format('%010d', {order_number}), format('%06d', (n % {ITEMS_IN_ORDER} + 1) * 10),
            n % (SELECT max(rowid) FROM {TABLE}) + 1
        FROM (SELECT n, n / {ITEMS_IN_ORDER} AS doc FROM counted)""")
