import gzip
import json

import pytest

from workloads.errors import BadInput
from workloads.replay import problem, recording
from workloads.replay.problem import read_recording

CLEAN = "block,engine,fused,time_ms\n32,fast,true,1.5\n1024,fast,false,1234.25\n64,safe,true,\n"
ROWS = [
    ({"block": 32, "engine": "fast", "fused": True}, {"time_ms": 1.5}),
    ({"block": 1024, "engine": "fast", "fused": False}, {"time_ms": 1234.25}),
    ({"block": 64, "engine": "safe", "fused": True}, {}),
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " , "),
    "decimal commas": GERMAN,
    "declared separator": "sep=;\n" + GERMAN,
    "grouped, german": GERMAN.replace("1024", "1.024").replace("1234", "1.234"),
    "grouped": CLEAN.replace("1024", '"1,024"').replace("1234.25", '"1,234.25"'),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
    "title": "Timings of 3 May,,,\nGPU,A100,,\n,,,\n" + CLEAN,
    "wide title": "Timings, by block, engine, and fusion\n" + CLEAN,
    "comments": "# A100\n" + CLEAN + "# done, at last\n",
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "row numbers": "".join(f"{row - 1 if row else ''},{line}\n" for row, line in enumerate(CLEAN.splitlines())),
    "joined": CLEAN + CLEAN,
    "spreadsheet values": CLEAN.replace("true", "TRUE").replace("32", "32.0").replace(",\n", ",#N/A\n"),
    "no last separator": CLEAN.removesuffix(",\n"),
    "time with a unit": CLEAN.replace("time_ms", "Time (ms)"),
    "seconds": CLEAN.replace("time_ms", "seconds").replace("1.5", "1.5E-03").replace("1234.25", "1.23425"),
}
CACHE = {
    "device_name": "a GPU",
    "tune_params_keys": ["block", "engine", "fused"],
    "objective": "time",
    "cache": {
        "32,fast,True": ROWS[0][0] | {"compile_time": 80.0, "time": 1.5, "times": [1.0, 2.0], "GFLOP/s": 7.0},
        "1024,fast,False": ROWS[1][0] | {"compile_time": 90.0, "time": 1234.25, "GFLOP/s": 2.0},
        "64,safe,True": ROWS[2][0] | {"time": "RuntimeFailedConfig"},
    },
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [(row.config, row.metrics) for row in read_recording(tmp_path / name, **options).rows.values()]

    return read


def t4(unit="", timeunit="miliseconds", scale=1):
    def result(config, invalidity, time):
        measurements = [{"name": "time", "value": time, "unit": unit}]
        return {"configuration": config, "invalidity": invalidity, "correctness": 1, "measurements": measurements}

    results = [result(config, "correct", metrics["time_ms"] * scale) for config, metrics in ROWS[:2]]
    results.append(result(ROWS[2][0], "compile", "CompilationFailedConfig"))
    results.append(result(ROWS[2][0] | {"block": 7}, "constraints", "InvalidConfig"))
    return {"metadata": {"timeunit": timeunit}, "schema_version": "1.0.0", "results": results}


@pytest.mark.parametrize("form", SAVED)
def test_a_csv_reads_the_same_however_it_was_saved(read, form):
    rows = read(SAVED[form])
    assert rows == ROWS
    assert [type(value) for value in rows[0][0].values()] == [int, str, bool]


def test_gzipped_files(read):
    assert read(gzip.compress(CLEAN.encode()), "table.CSV.GZ") == ROWS
    assert read(gzip.compress(json.dumps(CACHE).encode()), "cache.json.gz") == ROWS


def test_a_kernel_tuner_cache_closed_or_not(read):
    text = json.dumps(CACHE, indent="")
    assert read(text) == read(text.removesuffix("\n}\n}") + ",") == ROWS
    newer = text.replace('"time": "RuntimeFailedConfig"', '"__error__": "RuntimeFailedConfig"')
    assert read(newer) == ROWS
    assert read(json.dumps(CACHE | {"objective": "GFLOP/s"}))[0][1] == {"GFLOP/s": 7.0, "time_ms": 1.5}


@pytest.mark.parametrize("document", [t4(), t4("ms", "seconds"), t4("", "microseconds", 1000), t4("us", "", 1000)])
def test_t4_results_in_any_unit(read, document):
    assert read(json.dumps(document)) == ROWS


def test_a_wrong_t4_result_failed_and_runtimes_stand_in_for_measurements(read):
    document = t4()
    document["results"][0] |= {"measurements": [], "times": {"runtimes": [1.0, 2.0]}}
    document["results"][1]["correctness"] = 0
    assert [metrics for _, metrics in read(json.dumps(document))] == [{"time_ms": 1.5}, {}, {}]


def test_measured_columns_may_be_named_and_stand_anywhere(read):
    rows = read("time_ms,block,joules\n1.5,32,9\n", metrics=["joules", "time_ms"])
    assert rows == [({"block": 32}, {"joules": 9, "time_ms": 1.5})]
    assert read("block,cost\n32,-4\n") == [({"block": 32}, {"cost": -4})]


def test_a_text_with_a_comma_is_no_number(read):
    assert read('shape,time_ms\n"16,16",0.5\n') == [({"shape": "16,16"}, {"time_ms": 0.5})]


def test_the_decimal_key_settles_a_doubt(read):
    assert read("a;time_ms\n1;1.234\n", decimal=".")[0][1] == {"time_ms": 1.234}
    assert read("a;time_ms\n1;1.234\n", decimal=",")[0][1] == {"time_ms": 1234}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        ("32,1,1.5\n64,1,2.5\n", "no header"),
        ("32,1,1.5\nfast,safe,failed\n", "no header"),
        ("a,time_ms\n", "no rows"),
        ("a,a,time_ms\n1,2,3\n", "two columns are called 'a'"),
        ("a,,time_ms\n1,2,3\n", "column 2 has values but no name"),
        ("a,time_ms,b\n1,2,3\n", "time_ms is not the last column"),
        ("a,b,time_ms\n1,2,3\n,2,3\n", "line 3 has no value for a"),
        ("a,b,time_ms\n1,#REF!,3\n", "line 2 has no value for b"),
        ("a,time_ms\n1,2,5\n", "line 2 has more cells"),
        ("a,time_ms\n1,2 ms\n", "line 2 has time_ms = '2 ms'"),
        ("a;time_ms\n1;2.5\n2;3,5\n", "line 3 has time_ms = '3,5'"),
        ("a;time_ms\n1;1,234\n", "line 2 has 1,234, which may be 1234 or 1.234"),
        ("a,time_ms\n1,-1\n", "line 2 has the negative time"),
        ("a,time_ms\n1,2\n1.0,3\n", "line 2 and line 3 give one configuration two results"),
        ("a,time_ms\n1,2\nTotal,2\n", "line 3 is a summary"),
        ('a,time_ms\n"1,2\n3,4\n', "unclosed quote"),
        ("a,time_ms\n1e999,2\n", "a: inf cannot be a value"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (gzip.compress(CLEAN.encode()), "end its name in .gz"),
        ("{}", 'neither "cache"'),
        (json.dumps(CACHE)[:-40], "cut short"),
        ('{"a":' + "[" * 100_000, "nests too deeply"),
        ('{"results": [3]}', "result 1 lacks 'configuration'"),
        (json.dumps(t4("fortnights")), "in 'fortnights'"),
        (json.dumps(CACHE | {"objective": "GFLOPS"}), "did you mean 'GFLOP/s'"),
        (json.dumps(CACHE | {"tune_params_keys": ["tile"]}), "lacks 'tile'"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_fault_names_the_file_and_the_cause(read, content, message):
    with pytest.raises(BadInput, match=r"table\.csv") as refusal:
        read(content)
    assert message in str(refusal.value)


def test_cut_and_oversized_files_are_refused(read, monkeypatch):
    packed = gzip.compress(CLEAN.encode() + b"\n" * 5000)
    with pytest.raises(BadInput, match="not a whole gzip file"):
        read(packed[:-12], "cut.csv.gz")
    monkeypatch.setattr(recording, "MAX_ROWS", 2)
    with pytest.raises(BadInput, match="more than 2 rows"):
        read(CLEAN)
    monkeypatch.setattr(problem, "MAX_BYTES", 1000)
    with pytest.raises(BadInput, match="unpacks to more than 1,000 bytes"):
        read(packed, "large.csv.gz")


def test_a_published_table_matches_a_plain_reading(reference_data):
    path = reference_data / "search" / "convolution_A100.csv.gz"
    lines = [line.split(",") for line in gzip.decompress(path.read_bytes()).decode().split()[1:]]
    expected = [([int(cell) for cell in line[:-1]], float(line[-1]) if line[-1] else None) for line in lines]
    rows = read_recording(path).rows.values()
    assert [(list(row.config.values()), row.metrics.get("time_ms")) for row in rows] == expected
