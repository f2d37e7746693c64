"""Seeded EmpJob records of 60 properties and 15 navigations, as OData V2 pages on disk.

`pages/` has them as a server sends them without `$select`, and `selected/` without the navigations.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import orjson

from harness.bench import Bench
from harness.items import WORDS

ROWS = 300_000
PAGE_ROWS = 1000
SLICES = 4
KEY = ["userId", "seqNumber"]
DAY = 86_400_000
OPEN_END = "/Date(253402214400000)/"
# Name and different values.
CODES = """company 40, businessUnit 25, division 60, department 900, location 300, costCenter 2500,
    jobCode 1200, position 60000, managerId 9000, payGrade 20, payGroup 12, employeeClass 6,
    employmentType 8, emplStatus 7, event 14, eventReason 45, regularTemp 2, countryOfCompany 30,
    timezone 25, workscheduleCode 40, holidayCalendarCode 30, timeTypeProfileCode 30,
    createdBy 200, lastModifiedBy 200"""
DATES = "jobEntryDate positionEntryDate companyEntryDate probationPeriodEndDate contractEndDate"
FLAGS = "isFulltimeEmployee isCompetitionClauseActive isSideLineJobAllowed effectiveLatestChange"
NAVIGATIONS = """user employment company businessUnit division department location costCenter
    jobCode position managerUser payGrade eventReason emplStatus wfRequest"""

Maker = Callable[[int], object]


@dataclass(frozen=True)
class Property:
    name: str
    kind: str
    make: Maker
    nulls: float = 0


def properties(chance: random.Random) -> list[Property]:
    def one_of(values: list[str]) -> Maker:
        """Early values are commoner, as large departments are."""
        return lambda _: values[int(chance.random() * chance.random() * len(values))]

    def codes(count: int, prefix: str = "", digits: int = 1) -> Maker:
        return one_of([f"{prefix}{10 + 7 * number:0{digits}}" for number in range(count)])

    def titles() -> Maker:
        return one_of([" ".join(chance.sample(WORDS.split(), 3)) for _ in range(1500)])

    def day(_: int) -> str:
        return f"/Date({int(8000 + 12000 * chance.random()) * DAY})/"

    def stamp(zone: str, _: int) -> str:
        return f"/Date({int(1.4e9 + 3e8 * chance.random())}000{zone})/"

    def end(row: int) -> str:
        return OPEN_END if row % SLICES == SLICES - 1 else day(row)

    found = [
        Property("userId", "String", lambda row: str(100_000 + row // SLICES)),
        Property("seqNumber", "Int64", lambda row: str(row % SLICES + 1)),
        Property("startDate", "DateTime", day),
        Property("endDate", "DateTime", end),
    ]
    for name, count in map(str.split, CODES.split(",")):
        found.append(Property(name, "String", codes(int(count), name[:3].upper(), 5), 0.05))
    return [
        *found,
        Property("jobTitle", "String", titles()),
        Property("localJobTitle", "String", titles(), 0.5),
        Property("notes", "String", lambda row: f'Moved to "Sales"\nticket {row}', 0.95),
        *(
            Property(f"customString{n}", "String", codes(50 * n), 0.5 + n / 20)
            for n in range(1, 11)
        ),
        *(Property(name, "DateTime", day, 0.5) for name in DATES.split()),
        Property("createdOn", "DateTime", partial(stamp, "")),
        Property("lastModifiedOn", "DateTime", partial(stamp, "")),
        Property("createdDateTime", "DateTimeOffset", partial(stamp, "+0000")),
        Property("lastModifiedDateTime", "DateTimeOffset", partial(stamp, "+0000")),
        Property("fte", "Decimal", one_of(["1", "0.8", "0.5", "0.625"])),
        Property("standardHours", "Decimal", one_of(["40", "37.5", "35", "20"])),
        Property("workingDaysPerWeek", "Decimal", one_of(["5", "4", "2.5"])),
        Property("customDouble1", "Decimal", lambda _: f"{2e5 * chance.random():.2f}", 0.4),
        Property("attachmentId", "Int64", lambda row: str(2**53 + 1 + row), 0.7),
        Property("customLong1", "Int64", codes(5000), 0.5),
        *(
            Property(name, "Boolean", lambda _: chance.random() < 0.8, 0.1)
            for name in FLAGS.split()
        ),
    ]


def document(types: str, sets: str) -> str:
    return (
        '<edmx:Edmx Version="1.0" xmlns:edmx="http://schemas.microsoft.com/ado/2007/06/edmx"'
        ' xmlns:sap="http://www.successfactors.com/edm/sap"><edmx:DataServices>'
        '<Schema Namespace="SFOData" xmlns="http://schemas.microsoft.com/ado/2008/09/edm">'
        f'{types}<EntityContainer Name="C">{sets}</EntityContainer>'
        "</Schema></edmx:DataServices></edmx:Edmx>"
    )


def metadata(fields: list[Property]) -> str:
    facets = {"Decimal": ' Precision="18" Scale="4"'}
    key = "".join(f'<PropertyRef Name="{name}"/>' for name in KEY)
    members = "".join(
        f'<Property Name="{field.name}" Type="Edm.{field.kind}"{facets.get(field.kind, "")}/>'
        for field in fields
    )
    return document(
        f'<EntityType Name="EmpJob"><Key>{key}</Key>{members}</EntityType>',
        '<EntitySet Name="EmpJob" EntityType="SFOData.EmpJob"/>',
    )


def tenant_metadata(sets: int = 1000) -> str:
    """Over 12 MB, with as many properties, navigations and associations as a large tenant has."""
    names = "required creatable updatable upsertable visible sortable filterable"
    flags = " ".join(f'sap:{name}="true"' for name in names.split())
    types, container = [], []
    for number in range(sets):
        name, other = f"Entity{number}", f"Entity{(number + 1) % sets}"
        types.append(f'<EntityType Name="{name}"><Key><PropertyRef Name="field0"/></Key>')
        types += [
            f'<Property Name="field{n}" Type="Edm.String" Nullable="true" {flags} MaxLength="128"'
            f' sap:label="Field {n} of {name}"></Property>'
            for n in range(25)
        ]
        links = [f"{name}_link{n}" for n in range(7)]
        types += [
            f'<NavigationProperty Name="{link}Nav" {flags} Relationship="SFOData.{link}"'
            f' FromRole="{name}" ToRole="{other}" sap:label="{link}"></NavigationProperty>'
            for link in links
        ]
        types.append("</EntityType>")
        container.append(
            f'<EntitySet Name="{name}" EntityType="SFOData.{name}" {flags}><Documentation>'
            f"<Summary>{name}</Summary><LongDescription>{WORDS * 8}</LongDescription>"
            "</Documentation></EntitySet>"
        )
        for link in links:
            types.append(
                f'<Association Name="{link}">'
                f'<End Type="SFOData.{name}" Multiplicity="1" Role="{name}"></End>'
                f'<End Type="SFOData.{other}" Multiplicity="*" Role="{other}"></End></Association>'
            )
            container.append(
                f'<AssociationSet Name="{link}" Association="SFOData.{link}">'
                f'<End EntitySet="{name}" Role="{name}"></End>'
                f'<End EntitySet="{other}" Role="{other}"></End></AssociationSet>'
            )
    return document("".join(types), "".join(container))


def generate(rows: int, folder: Path) -> None:
    chance = random.Random(42)
    fields = properties(chance)
    navigations = [f"{name}Nav" for name in NAVIGATIONS.split()]
    (folder / "schema.json").write_bytes(orjson.dumps({each.name: each.kind for each in fields}))
    (folder / "metadata.xml").write_text(metadata(fields))
    for page, first in enumerate(range(0, rows, PAGE_ROWS)):
        shapes: dict[str, list[object]] = {"pages": [], "selected": []}
        for row in range(first, min(rows, first + PAGE_ROWS)):
            values = {
                field.name: None if chance.random() < field.nulls else field.make(row)
                for field in fields
            }
            start = datetime.fromtimestamp(int(str(values["startDate"])[6:-2]) / 1000, UTC)
            uri = (
                f"http://127.0.0.1:18080/odata/v2/EmpJob(seqNumber={values['seqNumber']}L,"
                f"startDate=datetime'{start:%Y-%m-%dT%H:%M:%S}',userId='{values['userId']}')"
            )
            record = {"__metadata": {"uri": uri, "type": "SFOData.EmpJob"}, **values}
            links = {name: {"__deferred": {"uri": f"{uri}/{name}"}} for name in navigations}
            shapes["selected"].append(record)
            shapes["pages"].append(record | links)
        for shape, records in shapes.items():
            (folder / shape).mkdir(exist_ok=True)
            (folder / shape / f"{page:04}.json").write_bytes(
                orjson.dumps({"d": {"results": records}})
            )


def prepare(bench: Bench) -> Path:
    return bench.cached("jobs", partial(generate, bench.rows(ROWS)))
