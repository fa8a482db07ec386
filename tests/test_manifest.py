import csv
import json
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pedra_fast import UsageError
from pedra_fast.io import manifest
from pedra_fast.io.manifest import ManifestEntry, is_manifest, manifest_csv, read_manifest

CLEAN = "path,model,fps,homography\nwan/a.mp4,Wan,12.5,H.txt\nb.txt,ltx,,\n"
BODY = CLEAN.partition("\n")[2]
BLANK = ManifestEntry(line=0, path="", labels={}, fps=None, homography=None, homography_axes=None)
ENTRIES = [
    replace(BLANK, path="wan/a.mp4", labels={"model": "Wan"}, fps=12.5, homography="H.txt"),
    replace(BLANK, path="b.txt", labels={"model": "ltx"}),
]
JSON_LINES = (
    '{"path": "wan/a.mp4", "Model": "Wan", "fps": 12.5, "homography": "H.txt"}\n\n'
    '{"file": "b.txt", "model": "ltx", "fps": null, "scene": NaN}'
)
MATRIX = (1.5, 0, 2, 0, 3, -4, 0, 0, 1)


@pytest.fixture
def save(tmp_path):
    def run(text, name="clips.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return run


SAME_CLIPS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "excel": "sep=;\n" + CLEAN.replace(",", ";").replace("12.5", "12,5"),
    "tabs": CLEAN.replace(",", "\t"),
    "padded": CLEAN.replace(",", " , "),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "titles": 'Video\nClip, model and 5" screen\n,,,\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "comments": CLEAN.replace("\nb", "\n# the second, 1,2,3,4\nb"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "other names": "File Name,MODEL,Frame rate (Hz),homography_file\n" + BODY,
    "short row": CLEAN.replace("ltx,,", "ltx"),
    "from R": CLEAN.replace("ltx,,", "ltx,NA,NA"),
    "joined": CLEAN.replace("\nb", "\npath,model,fps,homography\nb"),
    "pandas index": "," + CLEAN.replace("\nw", "\n0,w").replace("\nb", "\n1,b"),
}


@pytest.mark.parametrize("form", [*SAME_CLIPS, "json"])
def test_manifests_as_people_save_them(save, form):
    path = save(JSON_LINES, "clips.JSONL") if form == "json" else save(SAME_CLIPS[form])
    assert is_manifest(path)
    assert [replace(entry, line=0) for entry in read_manifest(path)] == ENTRIES


def test_prompts_keep_their_quotes_commas_and_lines(save):
    text = 'Title\nprompt,path,video\n"A ""busy"" square,\n\n# at dusk",a\\b.mp4,7\n# 1,c.mp4,\n'
    first, second = read_manifest(save(text))
    assert (first.line, first.path, second.line) == (3, "a\\b.mp4", 6)
    assert first.labels == {"prompt": 'A "busy" square,\n\n# at dusk', "video": "7"}
    assert second.labels == {"prompt": "# 1"}


def test_json_values_become_text(save):
    line = r'{"path": "a", "seed": 7, "hd": true, "size": [8, 4], "prompt": "é\ud800"}'
    labels = read_manifest(save(line))[0].labels
    assert labels == {"seed": "7", "hd": "true", "size": "[8, 4]", "prompt": "é\\ud800"}


@pytest.mark.parametrize(
    ("cell", "fps"), [("30000/1001", 30000 / 1001), ('"23,976"', 23.976), ("16 FPS", 16)]
)
def test_rates(save, cell, fps):
    assert read_manifest(save(f"path,fps\na,{cell}"))[0].fps == fps


@pytest.mark.parametrize(
    "value",
    [
        MATRIX,
        [MATRIX[:3], MATRIX[3:6], MATRIX[6:]],
        list(map(str, MATRIX)),
        "1.5,0,2,0,3,-4,0,0,1",
        "1,5 0 2; 0 3 -4; 0 0 1",
        "[[ 1.5  0.  2. ]\n [ 0.  3e0 -4. ]\n [ 0.  0.  1. ]]",
    ],
)
def test_a_homography_in_the_row(save, value):
    line = json.dumps({"path": "a", "homography": value, "homography_axes": "RC"})
    entry = read_manifest(save(line))[0]
    assert (entry.homography, entry.homography_axes) == (MATRIX, "rc")


def test_labels_that_only_resemble_a_field_are_kept(save):
    names = ["frames", "gps", "steps", "photography", "frame_name", "fp"]
    entry = read_manifest(save(f"path,{','.join(names)}\na{',1' * len(names)}"))[0]
    assert list(entry.labels) == names


BAD_MANIFESTS = [
    ("", "has no column named path"),
    (BODY, "has no column named path"),
    ("path,model\n", "lists no clips"),
    (CLEAN.encode("utf-16"), "not UTF-8"),
    ("file,video\na,b\n", "line 1: the columns 'file' and 'video' could both be path"),
    ("path,fps,frame_rate\n", "could both be fps"),
    ("path,Seed,seed\n", "could both be seed"),
    ("Title\n" + CLEAN.replace("phy", "py"), "line 2: the column 'homograpy' is not known"),
    ("path,homography_axe\n", "did you mean homography_axes?"),
    ("path,fsp\n", "did you mean fps?"),
    ('{"path": "a", "framrate": 1}', "did you mean fps?"),
    (CLEAN + "./b.txt\n", "line 4: './b.txt' is also in line 3"),
    (CLEAN + ",wan\n", "line 4: has no path"),
    (CLEAN + "c,wan,29,97,\n", "line 4: has 5 cells, but the header has 4"),
    ("path,prompt,\na,left, right\n", "line 2: has a value in a column without a name"),
    (CLEAN + 'c,"wan\nd,ltx\n', "line 4: a quoted cell does not end"),
    (CLEAN + "c,wan,fast\n", "line 4: fps is 'fast'"),
    (CLEAN + "c,wan,1/0\n", "fps is '1/0'"),
    (CLEAN + "c,wan,0\n", "line 4: fps: expected 0.001"),
    (CLEAN + "c,wan,1,1 0 0 0 1 0\n", "expected nine finite numbers"),
    (CLEAN + "c,wan,1,1e999 0 0 0 1 0 0 0 1\n", "expected nine finite numbers"),
    ('{"path": "a", "homography": [[1, 0], [0, 0, 1, 0], [0, 0, 1]]}', "expected nine"),
    ("path,homography_axes\na,yx\n", "expected one of xy, rc"),
    ('{"path": "a"}\n{"path": "b"', "line 2: is not a line of JSON Lines"),
    ('[{"path": "a"}]', "one object a line"),
    ('{"path": "a", "path": "b"}', "given twice"),
    (r'{"path": "a\u0000"}', "cannot be a file's"),
    ('{"path": "a", "b": ' + "[" * 16 + "]" * 16 + "}", "nested over 16 deep"),
    ('{"path": ' + "[" * 50_000, "nested over 16 deep"),
    ("path\na\n" + "b" * 200_000, "line 3: is over 131,072 characters"),
    ("path" + ",a" * 1000, "keep at most 1,000"),
]


@pytest.mark.parametrize(
    ("text", "message"), BAD_MANIFESTS, ids=[message for _, message in BAD_MANIFESTS]
)
def test_input_errors_name_the_file_and_the_cause(save, text, message):
    with pytest.raises(UsageError, match=rf"clips\.csv.*{re.escape(message)}") as caught:
        read_manifest(save(text))
    assert caught.value.code == "bad_manifest" and "\n" not in str(caught.value)


def test_files_that_cannot_be_read(save, tmp_path, monkeypatch):
    monkeypatch.setattr(manifest, "MAX_MANIFEST_BYTES", 10)
    causes = {save(CLEAN): "the limit", tmp_path: "not a file", tmp_path / "no": "cannot be read"}
    for path, cause in causes.items():
        with pytest.raises(UsageError, match=cause):
            read_manifest(path)
    assert not is_manifest(tmp_path) and not is_manifest(tmp_path / "no.jsonl")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("path\na.mp4\n", True),
        ("id,video,frames,width,height\n1,a.mp4,81,832,480\n2,b.mp4,81,832,480\n", True),
        ("video,frame,id,x,y\na.mp4,1,1,0,0\n", False),
        ("file;frame;id;bb_left;bb_top;w;h\n1.jpg;1;1;0;0;5;5\n", False),
        ("video,frame,id,x1,y1,x2,y2\na,1,1,0,0,5,5\na,2,1,0,0,5,5\n", False),
        ("Video\nframe,id,x,y\n1,1,0,0\n", False),
        ("# video\n1 1 0 0\n", False),
        ("1,1,0,0,video\n", False),
        ("path\0", False),
    ],
)
def test_a_table_of_tracks_is_no_manifest(save, text, expected):
    assert is_manifest(save(text)) == expected


@given(
    st.sampled_from([*SAME_CLIPS.values(), JSON_LINES]),
    st.lists(st.tuples(st.integers(0, 99), st.text(',;\t "#\n[]{}/0e', max_size=3)), max_size=4),
)
def test_a_mangled_manifest_is_read_or_rejected_in_one_line(save, text, edits):
    for place, insert in edits:
        text = text[:place] + insert + text[place + 1 :]
    is_manifest(save(text))
    try:
        assert all(entry.path for entry in read_manifest(save(text)))
    except UsageError as error:
        assert error.code == "bad_manifest" and "\n" not in str(error)


def test_a_start_frame_is_an_image_unless_it_is_a_number(save):
    text = "path,Start Frame,start_frame_no\na.mp4,frames/a.png,7\nb.mp4,120,\nc.mp4,NA,\n"
    entries = read_manifest(save(text))
    assert [entry.start_frame for entry in entries] == ["frames/a.png", None, None]
    assert [entry.labels for entry in entries] == [
        {"start_frame_no": "7"},
        {"start_frame": "120"},
        {},
    ]
    with pytest.raises(UsageError, match="did you mean start_frame"):
        read_manifest(save("path,start_frme\na.mp4,a.png\n"))


@given(st.text("=+-@';,\" a", min_size=1).map(str.strip).filter(bool))
def test_written_text_is_no_formula_and_comes_back(save, prompt):
    text = manifest_csv([{"path": "a.mp4", "prompt": prompt}])
    [_, (_, cell)] = csv.reader(text.splitlines())
    assert not any(part.startswith(tuple("=+-@")) for part in cell.split(";"))
    assert read_manifest(save(text))[0].labels == {"prompt": prompt}
