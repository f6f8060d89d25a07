import inspect
import io
import os
import tarfile

import numpy as np
import pytest

from gated_jax import data
from gated_jax.errors import InputError

CLEAN = """1 Mary went to the garden.
2 Where is Mary? \tgarden\t1
3 John got the milk.
4 How do you go?\tn,e\t3 1
1 Bill is a cat.
2 Is Bill a cat?\tyes\t1
"""
GARDEN, MILK = ("mary", "went", "to", "the", "garden"), ("john", "got", "the", "milk")
QUESTIONS = [
    data.Question((GARDEN,), ("where", "is", "mary"), "garden", (0,), 0),
    data.Question((GARDEN, MILK), ("how", "do", "you", "go"), "n,e", (1, 0), 0),
    data.Question((("bill", "is", "a", "cat"),), ("is", "bill", "a", "cat"), "yes", (0,), 1),
]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.upper().replace("\t", "  ").replace("N,E", "N, E"),
        "\n" + CLEAN.replace("\n", " \n\n").rstrip(),
        CLEAN.replace("3 1", "3, 1").replace("yes", '"Yes!"').replace("?", "\N{FULLWIDTH QUESTION MARK}"),
        CLEAN.replace("?", "").replace(".", ""),
        CLEAN.replace(".\n", ".\t\t\n"),  # as a spreadsheet saves it
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(text, tmp_path):
    (tmp_path / "a.txt").write_bytes(text.encode())
    assert data.read_stories(tmp_path / "a.txt") == QUESTIONS


def test_titles_marks_and_numbers_stay_in_their_words():
    (found,) = data.parse_stories("\ufeff1 Dr. Jardi\u0301n said नमस्ते.\n2 Where is Dr. Jardín?\troom 7\t1")
    assert found[:4] == ((("dr", "jardín", "said", "नमस्ते"),), ("where", "is", "dr", "jardín"), "room 7", (0,))


def test_a_typed_story_needs_no_numbers_or_answers():
    found = data.parse_stories(
        "Mary went to the garden. John got the milk.\n\nHow do you go?\n\nBill is a cat. Is Bill a cat?"
    )
    assert found == [question._replace(answer=None, support=()) for question in QUESTIONS[1:]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("3 John", "5 John").encode(), "line 3 should start with the number 3"),
        (CLEAN.replace("\t3 1", "\t2").encode(), "line 4 gives 2 as support"),
        (b"1 Where is Mary?\tgarden", "before its story"),
        (b"Mary left. Where is Mary? Who left?", "two questions"),
        (b"Mary left. Who left? Mary. John came.", "after its answer"),
        (b"", "no question"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.encode("utf-16-le"), "UTF-8"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(text, cause, tmp_path):
    (tmp_path / "a.txt").write_bytes(text)
    with pytest.raises(InputError, match=cause):
        data.read_stories(tmp_path / "a.txt")


def test_damaged_text_is_read_or_refused_and_never_crashes(rng):
    outcomes = set()
    for _ in range(2000):
        characters = np.array(list(CLEAN))
        characters[rng.integers(len(CLEAN), size=3)] = rng.choice(list("\n\t?., 019²٣a"), 3)
        try:
            outcomes.add(all(max(q.support, default=0) < len(q.facts) for q in data.parse_stories("".join(characters))))
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_encoding_puts_the_latest_fact_first_and_leaves_unknown_words_blank():
    vocabulary = data.vocabulary_of(QUESTIONS[:2])
    memory, question, answer = (
        np.array(vocabulary)[each].tolist() for each in data.encode(QUESTIONS, vocabulary, slots=2)
    )
    assert memory[1] == [[*MILK, ""], list(GARDEN)] and memory[0][1] == [""] * 5
    assert question[2] == ["is", "", "", "", ""] and answer == ["garden", "n,e", ""]
    assert data.unknown_words(QUESTIONS, vocabulary) == ["a", "bill", "cat"]
    *_, words, support = data.supervised(QUESTIONS[:2], vocabulary, slots=2, hops=3, answer_words=2)
    assert np.array(vocabulary)[words].tolist() == [["garden", ""], ["n", "e"]]
    assert support.tolist() == [[0, -1, -1], [0, 1, -1]]
    assert data.with_ngrams(QUESTIONS, 2)[0].words == ("where", "is", "mary", "where is", "is mary")


def test_a_folder_and_an_archive_read_alike_and_nothing_is_unpacked(tmp_path):
    files = {"v/en/qa2_a_train.txt": CLEAN, "v/en-10k/qa2_a_train.txt": CLEAN * 2, "v/hn/qa1_a_train.txt": "x"}
    with tarfile.open(tmp_path / "v.tar.gz", "w:gz") as archive:
        for name, text in (files | {"../escape.txt": "x"}).items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    for path in (tmp_path / "v", tmp_path / "v.tar.gz"):
        assert data.babi("train", size=None, path=path) == {2: QUESTIONS}
        assert len(data.babi("train", size="10k", path=path)[2]) == 6
        with pytest.raises(InputError, match="task 3"):
            data.babi("train", size="10k", tasks=(2, 3), path=path)
    assert len(data.babi("train", size=None, path=tmp_path / "v/en-10k")[2]) == 6
    assert not (tmp_path.parent / "escape.txt").exists()


@pytest.mark.skipif("GATED_JAX_DATA" not in os.environ, reason="it would download its data")
def test_every_real_test_question_is_read():
    tasks = data.babi("test", size="1k")
    assert {number: len(questions) for number, questions in tasks.items()} == dict.fromkeys(range(1, 21), 1000)
    assert all(question.answer in question.facts[question.support[0]] for question in tasks[1])


def test_a_dialog_is_refused_by_name_and_questions_with_no_marks_are_not():
    with pytest.raises(InputError, match="dialog bAbI"):
        data.parse_stories("1 shop_a opens monday\n2 hello\tgood day\n3 when does it open\tmonday")
    assert data.parse_stories("1 Mary is in the living room\n2 Where is Mary\tliving room")[0].answer == "living room"


def test_scripts_without_spaces_give_characters_or_ask_for_spaces():
    (found,) = data.parse_stories("1 小红去厨房。Tom走了。\n2 小红在哪\N{FULLWIDTH QUESTION MARK}\t厨房。\t1")
    assert found[:3] == ((tuple("小红去厨房"), ("tom", "走", "了")), tuple("小红在哪"), "厨房")
    assert data.parse_stories("小红 去 厨房。\n小红 在 哪? 厨房")[0].facts == (("小红", "去", "厨房"),)
    with pytest.raises(InputError, match="put spaces"):
        data.parse_stories("แมวอยู่ในครัว\nแมวอยู่ที่ไหน?\tครัว")


def test_a_stray_mark_before_a_full_stop_asks_nothing():
    (found,) = data.parse_stories("1 Owls fear foxes.\n2 Tilly is an owl ?.\n3 What does Tilly fear?\tfox\t2 1")
    assert (found.facts[1], found.support) == (("tilly", "is", "an", "owl"), (1, 0))


def test_other_layouts_and_languages_of_babi(tmp_path):
    def write(folder):
        (tmp_path / folder).mkdir()
        for split, text in (("train", CLEAN), ("valid", "1 Al ran.\n2 Who ran?\tal"), ("test", CLEAN)):
            (tmp_path / folder / f"qa1_{split}.txt").write_text(text)

    write("hn")
    for path, size in ((tmp_path, None), (tmp_path / "hn", None), (tmp_path / "hn", "1k")):
        assert data.babi("test", size=size, path=path) == {1: QUESTIONS}
        *train, valid = data.babi("train", size=size, path=path)[1]
        assert (train, valid.answer, valid.story) == (QUESTIONS, "al", 2)
    write("shuffled")
    with pytest.raises(InputError, match="hn, shuffled: give one"):
        data.babi("test", size=None, path=tmp_path)
    write("en-valid")
    assert data.babi("test", size=None, path=tmp_path) == {1: QUESTIONS}


def test_babi_has_two_splits(tmp_path):
    (tmp_path / "qa1_valid.txt").write_text(CLEAN)
    with pytest.raises(ValueError, match="`split` must be 'train' or 'test', not 'valid'"):
        inspect.unwrap(data.babi)("valid", size=None, path=tmp_path)  # as for a user, with no type checks
