"""No secret or masked value gets out, and no output harms a file."""

import json
import os
import stat
import sys
from pathlib import Path

import pytest
from support.helpers import parquet, text_file

import tieout
from tieout import Finding, RunResult, TableResult, TieoutError
from tieout.cli import redaction
from tieout.integrations.mcp.results import bounded_result
from tieout.model import files, secrets
from tieout.reports import FORMATS, masking

NOWHERE = "nodriver://etl:{}@host/db"  # no driver has this scheme, so nothing is connected to
PASSWORDS = ["zq xj", "zq@xj", "zq//xj", "zq'x\"j", "zq\\xj", "zq?xj", "zq#x:j", "zq%20xj", "zqéxj", "zq  long-1 xj"]


@pytest.fixture(autouse=True)
def nothing_learnt(monkeypatch):
    monkeypatch.setattr(secrets, "_learnt", secrets._Learnt())


@pytest.fixture(autouse=True)
def no_connections(request, monkeypatch):
    """Only a test that has started a server may look up a host or connect."""
    if "postgres" not in request.fixturenames:
        for connect in ("socket.getaddrinfo", "socket.socket.connect", "psycopg.connect", "psycopg.Connection.connect"):
            monkeypatch.setattr(connect, lambda *_, **__: pytest.fail("a made-up address was connected to"))


def assert_no_password(outcome):
    assert outcome.code == 2
    assert outcome.err
    assert not [part for part in ("zq", "xj") if part in outcome.out + outcome.err], outcome.err


@pytest.mark.parametrize("password", PASSWORDS)
@pytest.mark.parametrize(
    "command",
    [
        "compare a.csv b.csv URL",
        "compare a.csv b.csv --jobs URL",
        "compare a.csv b.csv --format=URL",
        "compare a.csv a.csv -k URL",
        "compare a.csv a.csv --json-out URL",
        "compare URL::t a.csv",
        "init --contract URL::t",
        "run -c URL",
        "URL",
    ],
)
def test_a_url_is_hidden_wherever_it_was_typed(tieout_cli, command, password):
    Path("a.csv").write_text("id\n1\n")
    assert_no_password(tieout_cli(*(word.replace("URL", NOWHERE.format(password)) for word in command.split())))


@pytest.mark.parametrize(
    "address",
    [
        "etl:zqxj@host/db",
        "u:zqxj@host:5432/db::t",
        "//etl:zqxj@host/db",
        "etl:zq xj@host/sales.db",
        "etl:zqxj@[::1]:5432/db",
        "etl:zqxj@tcp(host:3306)/db",
        "me@corp:zqxj@host/db",
        "postgresql:/etl:zq xj@host/db",
        "nodriver://host/db?password=zq&xj",
        "nodriver://host/db?password=zq xj&mode=ro",
        "host=db user=etl password='zq xj'",
    ],
)
def test_a_mistyped_address_is_hidden(tieout_cli, address):
    with pytest.raises(TieoutError) as error:
        tieout.verify(address, text_file("id\n1\n"))
    assert "zq" not in str(error.value)
    assert "xj" not in str(error.value)
    for arguments in (["compare", "a", "b", address], ["load", text_file("id\n1\n"), address, "-k", "id"]):
        secrets._learnt.__init__()
        assert_no_password(tieout_cli(*arguments))


@pytest.mark.parametrize(
    "arguments",
    [
        ["a.csv", "b.csv", "nodriver://etl:zq", "xj@host/db"],
        ["a.csv", "nodriver://etl:zq", "and", "xj@host/db"],
        ["a.csv", "b.csv", json.dumps({"url": NOWHERE.format('zq"xj'), "password": "xj"})],
    ],
)
def test_a_url_that_was_split_or_wrapped_is_hidden(tieout_cli, arguments):
    assert_no_password(tieout_cli("compare", *arguments))


def test_a_contract_is_drafted_without_the_password(tieout_cli, postgres):
    table = postgres.table("id int primary key", "1")
    postgres.run("create role spaced login password 'zq xj'", f"grant select on {table.rpartition('::')[2]} to spaced")
    url = f"postgresql://spaced:zq xj@{table.rpartition('@')[2]}"
    outcome = tieout_cli("init", "--contract", url, "--path", "contract.yml")
    assert outcome.code == 0, outcome.err
    assert "xj" not in outcome.out + Path("contract.yml").read_text()
    outcome = tieout_cli("init", "--contract", url)
    assert outcome.out.startswith(f"Wrote {table.rpartition('::')[2]}.yml.")
    assert "xj" not in outcome.out


@pytest.mark.parametrize("password", ["zq&xj", "zq&xj&mode=ro", "zq&xj=1"])
def test_a_driver_does_not_quote_the_rest_of_a_password(tieout_cli, postgres, password):
    url = f"postgresql://{postgres.url().rpartition('@')[2]}?password={password}::t"
    assert_no_password(tieout_cli("compare", url, text_file("id\n1\n")))


def test_stars_in_a_drivers_message_do_not_give_a_password_away(tieout_cli, postgres):
    url = f"postgresql://reader:reader@{postgres.url().rpartition('@')[2]}::t"
    assert 'user "reader"' in tieout_cli("compare", url, text_file("id\n1\n")).err


def test_a_message_that_forgets_to_redact_is_redacted(capsys):
    url = NOWHERE.format("zq xj-1234")
    redaction.learn([url])
    with redaction.hiding_streams():
        print(url, "and zq%20xj-1234", flush=True)
        sys.stderr.buffer.write(url.encode())
    assert capsys.readouterr() == ("nodriver://etl:***@host/db and ***\n", "nodriver://etl:***@host/db")


def test_every_report_and_an_agents_answer_are_redacted():
    secrets.learn(url := NOWHERE.format("zq <xj>-1234"))
    finding = Finding("novel", "review", f"See {url}", metrics={"seen": [url]}, detail=("zq <xj>-1234",))
    run = RunResult([TableResult(name=url, before=url, after=url, findings=[finding])])
    for shown in (
        *map(run.render, FORMATS),
        bounded_result(run).model_dump_json(),
        str(run.to_dict()),
        str(TieoutError(url)),
    ):
        assert "***" in shown.replace("\\", "")
        assert "xj" not in shown


@pytest.mark.parametrize("password", ["a", "postgres", "null", "amount", "1", '"', "order_id"])
def test_a_common_password_spoils_no_report(password):
    result = tieout.verify(
        *(text_file(f"order_id,amount,db\n1,{n},postgres\n2,a,{n}\n") for n in (1, 2)), key="order_id"
    )
    reports = [result.render(format) for format in FORMATS]
    secrets.learn(f"postgresql://postgres:{password}@host/db?password={password}")
    assert [result.render(format) for format in FORMATS] == reports


def test_a_variable_does_not_show_where_a_common_password_stands(monkeypatch):
    monkeypatch.setenv("PW", "nodriver")
    Path("tieout.yml").write_text(json.dumps({"tables": [{"before": NOWHERE.format("$PW") + "::t", "after": "a.csv"}]}))
    (table,) = tieout.run_config("tieout.yml").tables
    assert "nodriver" in table.error
    assert "$PW" not in table.error


@pytest.mark.parametrize(
    "source",
    [
        "postgresql://host:5432/db?user=me@corp",
        "postgresql://me@corp@host:5432/db::select 'a:b@c' where 1=1&token=abcd1234",
        "clickhouse+http://default:@host:8123/default::t",
        "postgresql://reader1@host:5432/db?user=me@corp",
        "api_key=api_key_v2",
        "nodriver://etl:${PASSWORD}@host/db",
    ],
)
def test_what_is_no_secret_is_not_learnt(source):
    assert secrets.learn(source) == secrets.learn(source, is_address=True) == []


def partition(folder, value=1):
    Path(folder).mkdir(parents=True)
    Path(parquet({"id": [1], "v": [value]})).replace(f"{folder}/part-0.parquet")


@pytest.mark.parametrize(
    "value", ["Jane%20Roe", "Jane Roe", "Jane & Roe", "Roe, Jane: Roe", "Jane=Roe", "O'Roe (Jane)"]
)
@pytest.mark.slow
def test_a_partitions_value_is_masked(tieout_cli, value):
    folder = f"customer={value}"
    partition(folder)
    partition(f"lake/{folder}", 2)
    Path(f"lake/{folder}/notes.txt").write_text("stray")
    for sources in (
        [folder, "lake"],
        [f"{folder}/part-0.parquet", f"lake/{folder}"],
        ["lake", f"lake/{folder}/*.parquet"],
        [f"{folder}/gone.csv", "lake"],
        [f"lake/{folder}x", "lake"],
        ["lake", "lake", folder],
        ["lake", "lake", "--json-out", folder],
    ):
        assert "Roe" in "".join(map(str, vars(tieout_cli("compare", *sources, "--format", "json")).values()))
        for format in ("json", "html"):
            outcome = tieout_cli("compare", *sources, "--mask", "--format", format)
            assert "(masked)" in outcome.out + outcome.err
            assert not [part for part in ("Jane", "Roe") if part in outcome.out + outcome.err], (sources, outcome.err)


def test_masking_keeps_a_cause_and_its_advice():
    said = "cannot read lake/c=Jane Roe: it has no header; give --type day=date"
    assert masking.sentence(said, ["lake/c=Jane Roe"]) == said.replace("Jane Roe", "(masked)")
    result = tieout.verify(text_file("id,a=b\n1,x\n"), text_file("id,a=b\n1,y\n"), key="id")
    assert "'a=b' changed in 1 row" in result.render(mask=True)


@pytest.mark.parametrize(
    ("before", "after", "suffix"),
    [
        (
            "1,Jane,1987-03-05\n2,Bob,1987-03-06\n3,x,1987-01-01\n",
            "1,Jane,\n2,Rob,1987-03-06\n2,x,1987-01-01\n",
            ".csv",
        ),
        (
            '[{"id": 1, "Jane@corp.example": 1}]',
            '[{"id": 1, "Jane@corp.example": 2, "Jane2@corp.example": 1}]',
            ".json",
        ),
    ],
)
def test_names_that_may_be_data_are_masked(tieout_cli, before, after, suffix):
    sides = text_file(before, suffix), text_file(after, suffix)
    for flags in (*(["--format", format, "--show-info"] for format in FORMATS), ["-k", "absent"]):
        plain, masked = (tieout_cli("compare", *sides, *flags, *mask) for mask in ([], ["--mask"]))
        assert plain.code == masked.code
        assert "Jane" in plain.out + plain.err
        assert not [value for value in ("Jane", "1987-") if value in masked.out + masked.err]


def test_a_repeated_field_is_masked(tieout_cli):
    records = text_file('[{"id": 1, "votes": {"jane@corp.example": 1, "jane@corp.example": 2}}]', ".json")
    outcome = tieout_cli("compare", records, records, "--mask")
    assert (outcome.code, "twice" in outcome.err, "jane" in outcome.err) == (2, True, False)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
@pytest.mark.parametrize(
    "command",
    [
        "compare a.csv b.csv --json-out out.csv",
        "compare a.csv b.csv --rows-out out.csv",
        "totals a.csv --sum v -o out.csv",
        "snapshot a.csv -k id -o out.tieout",
        "load b.csv sqlite:to.db:t --contract contract.yml --rejects out.csv",
    ],
)
def test_an_output_keeps_the_mode_and_owner_of_its_file(tieout_cli, command, mode):
    Path("a.csv").write_text("id,v\n1,1\n")
    Path("b.csv").write_text("id,v\n1,2\n2,x\n")
    Path("contract.yml").write_text("key: [id]\ncolumns: {id: integer, v: integer}\n")
    (output := Path(command.split()[-1])).touch()
    output.chmod(mode)
    if os.geteuid() == 0:
        os.chown(output, 1234, 5678)
    had = output.stat()
    outcome = tieout_cli(*command.split())
    has = output.stat()
    assert has.st_size, outcome.err
    assert (stat.S_IMODE(has.st_mode), has.st_uid, has.st_gid) == (mode, had.st_uid, had.st_gid)
    assert not list(Path().glob(".*.part"))


def test_a_private_file_is_private_while_it_is_written():
    Path("out").touch(0o600)
    os.utime("out", (0, 0))
    with files.replacing(Path("out")) as scratch:
        scratch.write_text("new")
        assert stat.S_IMODE(scratch.parent.stat().st_mode) == 0o700
    assert (Path("out").read_text(), Path("out").stat().st_mtime > 0) == ("new", True)


@pytest.fixture
def folders():
    for name in ("x/t.csv", "x/only.csv", "x/deep/only.csv", "y/t.csv", "outside.csv"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("id\n1\n")
    Path("x/linked.csv").symlink_to("../outside.csv")
    Path("soft.csv").symlink_to("x/only.csv")
    Path("hard.csv").hardlink_to("x/only.csv")
    partition("lake")
    Path("lake/stray.csv").write_text("id\n1\n")
    tables = [
        {"name": "one", "before": "x/t.csv", "after": "y/t.csv"},
        {"name": "other", "before": {"path": "x/only.csv"}, "after": "lake"},
    ]
    Path("other.yml").write_text(json.dumps({"tables": tables}))


@pytest.mark.usefixtures("folders")
@pytest.mark.parametrize(
    "command",
    [
        *(f"compare x y --json-out {name}.csv" for name in ("x/only", "x/deep/only", "outside", "soft", "hard")),
        "compare x y --summary x/only.csv",
        "compare lake lake --rows-out lake/stray.csv",
        "compare lake/* lake/part-0.parquet --html-out lake/stray.csv",
        "totals lake --sum v -o lake/stray.csv",
        "run -c other.yml -t one --json-out x/only.csv",
        "run -c other.yml -t one --json-out lake/stray.csv",
        "run -c other.yml --json-out other.yml",
    ],
)
def test_no_output_replaces_an_input(tieout_cli, command):
    had = (output := Path(command.split()[-1])).read_bytes()
    outcome = tieout_cli(*command.split())
    assert (outcome.code, output.read_bytes()) == (2, had)
    assert "will not write" in outcome.err


@pytest.mark.usefixtures("folders")
def test_python_spares_a_file_that_a_folder_holds():
    with pytest.raises(TieoutError, match="will not write"):
        tieout.verify("lake", "lake/part-0.parquet", rows_out="lake/stray.csv")


@pytest.mark.usefixtures("folders")
def test_an_earlier_report_beside_the_inputs_is_replaced(tieout_cli):
    for _ in range(2):
        assert tieout_cli("compare", "lake/*.parquet", "lake/part-0.parquet", "-o", "lake/report.txt").code in (0, 1)
