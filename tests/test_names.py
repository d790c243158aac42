import furnished
import numpy as np
import pytest
import trimesh

from st_core.errors import SceneError
from st_core.geometry.part import Part
from st_core.matching.names import chances_of, distinct_names, name_parts
from st_core.matching.siglip import FILES, NAME, Siglip, find_siglip, loaded_siglip, siglip_folder
from st_core.matching.words import parse_words, read_words


@pytest.fixture(scope="module")
def room():
    return {part.name: part for part in furnished.parts(furnished.room(False), 0.8)}


@pytest.mark.parametrize(
    "text",
    [
        "chair, floor lamp,café",
        "\ufeffchair\r\n\r\n floor  lamp \r\nChair\r\ncafé\r\n",
        '"chair";"floor\u00a0lamp";;"cafe\u0301"',
        "1. chair\n2) floor lamp\n- café.\n---",
        "chair\tfloor lamp\uff0ccafé, floor_lamp",
    ],
)
def test_word_lists_as_people_save_them(text, tmp_path):
    (tmp_path / "words.txt").write_bytes(text.encode())
    assert parse_words(text) == read_words(tmp_path / "words.txt") == ["chair", "floor lamp", "café"]


@pytest.mark.parametrize(
    ("data", "message"), [("chair".encode("utf-16"), "UTF-8"), (b" ,\n", "no words"), (b"chair " * 20, "commas")]
)
def test_a_bad_word_list_names_its_fault(data, message, tmp_path):
    (tmp_path / "words.txt").write_bytes(data)
    with pytest.raises(SceneError, match=message):
        read_words(tmp_path / "words.txt")


def test_new_names_collide_with_nothing():
    names = distinct_names(["a", "Chair_1", "b", "c", "d"], ["chair", None, "chair", "chair 2", "floor lamp"])
    assert names == ["chair_2", "Chair_1", "chair_3", "chair_2_1", "floor_lamp"]


def test_size_and_place_settle_what_looks_cannot(room):
    parts, nouns = [room[name] for name in ("floor", "sofa", "bowl")], ["floor", "rug", "sofa", "bowl", "pond"]
    logits = np.array([[9, 10, 0, 0, 0], [0, 0, 20, 0, 0], [0, 0, 0, 9, 10]])
    assert chances_of(logits, parts, nouns).argmax(axis=1).tolist() == [0, 2, 3]


def test_siglip_gives_the_user_s_words_and_leaves_what_none_fits(room, monkeypatch):
    parts = [room[name].changed(name=f"part_{i}") for i, name in enumerate(["chair_0", "table", "chair_1", "bowl"])]
    ball = trimesh.creation.icosphere(3, 0.2)
    parts.append(Part("part_4", ball.vertices + np.array([0, 1.5, 0]), ball.faces))
    named = name_parts(parts, siglip_folder(), "cpu", ["dining table", "chair", "tree", "sphere"])
    assert [entry.name for entry in named] == ["chair_1", "dining_table", "chair_2", "part_3", "sphere"]
    assert named[3].noun is None

    # The next scene finds the model loaded and the words read.
    monkeypatch.setattr(loaded_siglip(siglip_folder()), "tokenizer", None)
    monkeypatch.setattr(Siglip, "__init__", None)
    assert name_parts(parts[:1], siglip_folder(), "cpu", ["tree", "chair"])[0].name == "chair"


def test_a_folder_counts_only_when_whole_and_a_damaged_one_is_named(tmp_path):
    folder = tmp_path / NAME
    folder.mkdir()
    for file in FILES:
        assert find_siglip([tmp_path]) != folder
        with pytest.raises(SceneError, match=f"has no {file.name}"):
            loaded_siglip(folder)
        (folder / file.name).write_bytes(b"\0")
    assert find_siglip([tmp_path]) == folder
    with pytest.raises(SceneError, match="cannot be read"):
        Siglip(folder)
