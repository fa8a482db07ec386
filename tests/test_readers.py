import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scenes import View, crowd, write_mot

from pedra_fast import Detections, InputError, Tracks, score
from pedra_fast.io.homography import read_matrix
from pedra_fast.io.options import ReadOptions
from pedra_fast.io.tables import table
from pedra_fast.io.tables.formats import read_rows

CLEAN = "frame,id,x,y\n1,7,0.5,-2.25\n2,7,1.5,-2\n1,8,3,4.125\n"
BARE = CLEAN.partition("\n")[2]
XY = [[0.5, -2.25], [1.5, -2], [3, 4.125]]


@pytest.fixture
def read(tmp_path):
    def run(text, **options):
        path = tmp_path / "rows.txt"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_rows(path, ReadOptions(**{"fps": 10} | options))

    return run


SAME_ROWS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "latin-1 title": "Straße\n".encode("latin-1") + CLEAN.encode(),
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   ").replace("\n", "\n  "),
    "padded": CLEAN.replace(",", " , "),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "title": "Run 3 of 12 on 2024 05 01\nsep=,\n,,,\n\n" + CLEAN,
    "fenced": f"```csv\n{CLEAN}```\n",
    "dated title": "Recorded 2024 05 17\nRun 3, 2024, 12, 5\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "comments": CLEAN.replace("\n2", "\n# half way, 1,2,3,4,5,6\n2"),
    "ragged": "frame,id,x,y,note\n1,7,0.5,-2.25\n2,7,1.5,-2,a,# why\n\n1,8,3,4.125,b\n",
    "padded quotes": 'note, frame, id, x, y\n "a, b",1, "7",0.5,-2.25\n5",2,7,1.5,-2\n,1,8,3,4.125',
    "aligned": "  1\t 7   0.5 -2.25 \n \n  2\t 7   1.5 -2\t\n  1\t 8   3   4.125",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "other names": "Frame No.,Track_ID,Pos X (m),Pos Y (m)\n" + BARE,
    "other order": 'note,y,x,ID,frame\na,-2.25,0.5,7,1\n,-2,1.5,7,2\n"b,c",4.125,3,8,1\n',
    "pandas index": ",frame,id,x,y\n0,1,7,0.5,-2.25\n1,2,7,1.5,-2\n2,1,8,3,4.125\n",
    "named people": CLEAN.replace(",7,", ",Ann,").replace(",8,", ",Bo,"),
    "cm in the header": "frame,id,x_cm,y_cm\n1,7,50,-225\n2,7,150,-200\n1,8,300,412.5\n",
    "a row of units": "frame,id,x,y\n,,cm,cm\n1,7,50,-225\n2,7,150,-200\n1,8,300,412.5\n",
    "four columns": BARE.replace(",", "\t").replace("\t7", "\t7.0"),
    "four columns, title": "My walk\n" + BARE.replace(",", " "),
    "savetxt header": "# id,frame,x,y\n7 1 0.5 -2.25\n7 2 1.5 -2\n8 1 3 4.125\n",
    "obsmat": "1e0 7 .5 0 -2.25 1 0 1\n2e0 7 1.5 0 -2 1 0 1\n1e0 8 3 0 4.125 1 0 1\n",
    "petrack": "7 1 0.5 -2.25 1.8\n7 2 1.5 -2 1.8\n8 1 3 4.125 1.7\n",
    "petrack, cm": "# id frame x/cm y/cm z/cm\n"
    "7\t1\t50\t-225\t1\n7\t2\t150\t-200\t1\n8\t1\t300\t412.5\t1",
}


@pytest.mark.parametrize("form", SAME_ROWS)
def test_files_as_people_save_them(read, form):
    rows, notices = read(SAME_ROWS[form])
    assert (rows.frame.tolist(), rows.offsets.tolist(), notices) == ([1, 2, 1], [0, 2, 3], [])
    assert_allclose(rows.xy, XY, rtol=1e-15)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        ("frame,id,x,y\n", {}, "no rows of numbers"),
        (CLEAN.encode("utf-16"), {}, "not UTF-8"),
        (CLEAN, {"fps": None}, "pass --fps"),
        (CLEAN + "2,8,abc,1\n", {}, "line 5: x is 'abc'"),
        ("Title\n\n" + CLEAN + "\n2.5,8,1,1\n", {}, "line 8: frame is '2.5'"),
        (CLEAN + "2,,1,1\n", {}, "line 5: id is missing"),
        (CLEAN + "2,8,inf,1\n", {}, "line 5: x is 'inf'"),
        (CLEAN + "2,8,1,5,1\n", {}, "line 5 has more than the 4 cells"),
        (CLEAN + "2,8,1,5,1,5\n", {}, "line 5 has more than the 4 cells"),
        (CLEAN + '2,8,"1,234",1\n', {}, "decimals or thousands"),
        (CLEAN + "2,8\n\n3,8,1,1,\n4,0x1F,1,1\n", {}, "line 8: id is '0x1F'"),
        (CLEAN + "2,8,nan(1),1\n", {}, "line 5: x is 'nan(1)'"),
        (CLEAN + "2,99999999999999999999,1,1\n", {}, "line 5: id is '99999999999999999999'"),
        ('frame,id,x,y,note\n1,7,0,0,"a\n2,7,1,1,b\n', {}, "a quote is never closed"),
        pytest.param("1," * 9999 + "\n1" * 9999, {}, "most lines are far shorter", id="sparse"),
        (CLEAN + "2,7,1,1\n", {}, "id 7 has two rows in frame 2"),
        (CLEAN.replace(".", ","), {}, "header has 4 names"),
        ("who,when,a,b\n" + BARE, {}, "header 'who,when,a,b' is not one that is known"),
        ("step,id,x,y\n" + BARE, {}, "no column frame"),
        ("time,id,x,y\n" + BARE, {"fps": None}, "whole numbers of no stated unit"),
        ("frame,id,x,y\n1,7,(0.5),(2)\n", {}, "line 2: x is '(0.5)'"),
        ("frame,id,x,y\n1,7,0.5,\n", {}, "no row has both"),
        (CLEAN + "2,#DIV/0!,1,1\n", {}, "line 5: id is '#DIV/0!'"),
        (CLEAN + "#REF!,8,1,1\n", {}, "line 5: frame is '#REF!'"),
        ("# id frame east north\n" + BARE.replace(",", " "), {}, "not one that is known"),
        ("# units: yards\n" + CLEAN, {}, "are in yards"),
        ("frame,z,x,y\n" + BARE, {}, "no column id"),
        ("frame,id,x,y,track\n1,1,1,1,1\n", {}, "'id' and 'track' could both be id"),
        ("frame,id,x,y,w,h\n1,1,1,1,5,5\n", {}, "a box's corner or a position"),
        ("frame,id,x [ft],y [ft]\n" + BARE, {}, "are in ft"),
        ("frame,id,x_px,y_px\n" + BARE, {}, "are in px"),
        ("frame,id,x_m,y_m\n" + BARE, {"unit": "cm"}, "is in m, but --unit says cm"),
        ("1 2 3\n4 5 6\n", {}, "3 unnamed columns"),
        (BARE, {"format": "mot"}, "mot needs 6"),
        ("1,1,.1,.2,.1,.3,1,-1,-1,-1\n", {}, "scale them to pixels"),
        ("1,1,900,1,9,9,1\n", {"size": (640, 480)}, "--box-size"),
        ("1,1,900,1,9,9,1\n", {"box_size": (640, 480)}, "pass --size"),
        ("1," * 40_000, {}, "over 65,536 characters"),
    ],
)
def test_input_errors_name_the_cause(read, text, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(text, **options)


def test_a_file_over_the_limit_is_not_read(read, monkeypatch):
    monkeypatch.setattr(table, "MAX_TABLE_BYTES", 10)
    with pytest.raises(InputError, match="the limit is"):
        read(CLEAN)


@given(
    st.sampled_from([text for text in SAME_ROWS.values() if isinstance(text, str)]),
    st.lists(st.tuples(st.integers(0, 99), st.text(',;\t "#\n-.e9x?', max_size=3)), max_size=4),
)
def test_a_mangled_file_gets_a_status(tmp_path, text, edits):
    for place, insert in edits:
        text = text[:place] + insert + text[place + 1 :]
    (tmp_path / "rows.csv").write_text(text)
    clip = score(tmp_path / "rows.csv", fps=1).clips[0]
    assert clip.status == "ok" or "\n" not in clip.reason


@pytest.mark.parametrize("separator", ",\t ")
def test_floats_and_lines_are_exact_across_blocks(read, monkeypatch, separator):
    monkeypatch.setattr(table, "_BLOCK_BYTES", 1000)
    monkeypatch.setattr(table, "_csv_options", table._csv_options.__wrapped__)
    rng = np.random.default_rng(0)
    xy = rng.normal(size=(500, 2)) * 10.0 ** rng.integers(-300, 9, (500, 2))
    ends = rng.choice(["\n", "\n\n", ",\n"], 500)
    rows = (f"{frame},1,{x!r},{y:.25e}{ends[frame]}" for frame, (x, y) in enumerate(xy.tolist()))
    text = "".join(rows).replace(",", separator)
    assert_array_equal(read(text)[0].xy, xy)
    with pytest.raises(InputError, match=f"line {len(text.splitlines()) + 1} has more"):
        read(text + separator.join("1234567"))


def test_reading_does_not_import_pandas(tmp_path):
    for number, form in enumerate(["ragged", "aligned", "semicolons", "named people"]):
        (tmp_path / f"{number}.txt").write_text(SAME_ROWS[form])
    write_mot(tmp_path / "mot.txt", View().boxes(crowd(side=6)))
    script = (
        "import pathlib, sys; from pedra_fast.io.tables.formats import ReadOptions, read_rows\n"
        "for path in pathlib.Path(sys.argv[1]).iterdir(): read_rows(path, ReadOptions(fps=1))\n"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


def test_pandas_numbered_header_is_no_row(read):
    indexed = "".join(f"{index},{line}\n" for index, line in enumerate(BARE.split()))
    for text in ("0,1,2,3\n" + BARE, ",0,1,2,3\n" + indexed):
        assert read(text)[0].xy.tolist() == XY
    for text in (
        "0,1,2.0,3.0\n" + BARE,
        BARE + "0,1,2,3\n",
        "0,1,2,3\n1,1,3,3\n2,1,4,3\n3,1,5,3\n",
    ):
        assert len(read(text)[0]) == 4


def test_hidden_points_are_left_out_with_a_warning(read):
    rows, notices = read(BARE.replace(",", " ") + "3 7 ? ?\n")
    assert (len(rows), [notice.code for notice in notices]) == (3, ["missing_positions"])


def test_a_header_gives_the_frame_rate_and_fps_overrides_it(read):
    text = "# framerate: 25 fps\n" + SAME_ROWS["petrack"]
    assert read(text, fps=None)[0].time[0] == 1 / 25
    assert read(text.replace("25 fps", "30000/1001"), fps=None)[0].time[0] == pytest.approx(
        1 / 29.97, rel=1e-5
    )
    rows, notices = read(text, fps=16)
    assert (rows.time[0], notices[0].code) == (1 / 16, "fps_overridden")


def test_mot_scores_flags_and_identities(read):
    lines = "1,{0},5,6,20,50,{1},-1,-1,-1\n2,{0},6,6,20,50,{2},-1,-1,-1\n".format
    detections = read(lines(-1, 0.9, 0.4))[0]
    assert isinstance(detections, Detections) and detections.score.tolist() == [0.9, 0.4]
    constant = read(lines(3, 1, 1))[0]
    assert isinstance(constant, Tracks) and np.isnan(constant.score).all()
    truth = read(lines(3, 1, 0))[0]
    assert (truth.frame.tolist(), truth.frames.number.tolist()) == ([1], [1, 2])
    named = read("Frame;ID;bb_left;bb_top;bb_width;bb_height\n1;3;5;6;20;50\n")[0]
    assert named.box.tolist() == [[5, 6, 20, 50]]


def test_fairmots_stretched_frame(tmp_path):
    boxes = View(size=(960, 720), focal=900).boxes(crowd(side=6))
    plain = write_mot(tmp_path / "plain.txt", boxes)
    stretched = write_mot(tmp_path / "fair.txt", boxes | {"box": boxes["box"] * (2, 1.5, 2, 1.5)})
    options = {"fps": 10, "size": (960, 720)}
    expected = score(plain, **options).summary
    assert score(stretched, box_size=(1920, 1080), **options).summary == pytest.approx(expected)
    assert expected["mot_confidence"] is None


def test_seqinfo_gives_rate_and_size(tmp_path):
    path = write_mot(tmp_path / "gt/gt.txt", View().boxes(crowd(side=6)))
    info = tmp_path / "seqinfo.ini"
    info.write_text("[Sequence]\nframeRate=25\nimWidth=1280\nimHeight=720\n")
    rows = read_rows(path, ReadOptions())[0]
    assert (rows.size, rows.time[0]) == ((1280, 720), 1 / 25)
    info.write_text("[Sequence]\nframeRate=fast\n")
    with pytest.raises(InputError, match=r"seqinfo\.ini beside it"):
        read_rows(path, ReadOptions())


@pytest.mark.parametrize(
    "text",
    [
        "1.5 0 2\n0 3e0 4\n0 0 1",
        "\ufeffH of camera 2\r\n\r\n1,5;0;2\r\n0;3;4\r\n0;0;1\r\n",
        "[[1.5, 0., 2],\n [0, 3, 4],\n [0, 0, 1]]",
        "# row by row\n1.5,0,2,0,3,4,0,0,1\n",
    ],
)
def test_homography_files(tmp_path, text):
    (tmp_path / "H.txt").write_text(text)
    assert_array_equal(read_matrix(tmp_path / "H.txt"), [[1.5, 0, 2], [0, 3, 4], [0, 0, 1]])


@pytest.mark.parametrize(
    ("name", "options", "plausible"),
    [
        ("sgan/biwi_eth.txt", {"fps": 15}, True),
        ("sgan/biwi_eth.txt", {"fps": 25}, False),
        ("juelich/uo-050-180-180.txt", {"fps": 16, "unit": "cm"}, True),
        ("juelich/uo-050-180-180.txt", {"fps": 16}, None),
        ("juelich/traj_UNI_CORR_500_01.txt", {}, True),
        ("juelich/traj_UNI_CORR_500_01.txt", {"unit": "mm"}, None),
    ],
)
def test_a_wrong_rate_or_unit_is_noticed_in_public_files(data, name, options, plausible):
    clip = score(data / "trajectories" / name, **options).clips[0]
    messages = [w.message for w in clip.warnings if w.code == "implausible_speed"]
    assert clip.reason_code == ("implausible_motion" if plausible is None else None)
    assert len(messages) == (plausible is False)
    assert all("frame rate" in message and "unit" in message for message in messages)
