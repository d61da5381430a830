"""Tables are read to the right values, however they were saved, or are refused at the right cell."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces as gs
from hypothesis import given, settings, strategies as st

import purerl
from purerl import DataConfig, InputError, read_data
from purerl.policies.actions import decoder

CLEAN = """episode,step,observation_0,observation_1,action,reward,terminated
1,0,0.5,10,heat,1.5,false
1,1,0.25,11,idle,2,true
2,0,0.75,12,idle,-1,false
2,1,1.5,13,heat,0,false
"""
HEADER, *ROWS = CLEAN.splitlines()


def from_text(text, **options):
    Path("log.csv").write_bytes(text.encode())
    return read_data(DataConfig(file="log.csv", **options))


def from_columns(rows, spaces=None, options=None, **columns):
    table = {"observation": np.arange(rows) + 0.5, "action": np.arange(rows) % 2} | columns
    return read_data(DataConfig(**options or {}), table, spaces)


def test_a_clean_table():
    log = from_text(CLEAN)
    assert log.observation.tolist() == [[0.5, 10], [0.25, 11], [0.75, 12], [1.5, 13]]
    assert (log.action.tolist(), log.action.dtype.kind) == ([[0], [1], [1], [0]], "i")
    assert log.spaces.columns.texts == (("action", ("heat", "idle")),)
    assert (log.returns.tolist(), log.terminated.tolist()) == ([3.5, -1], [True, False])
    assert not log.has_final.any()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.upper(),
        "\ufeffThe boiler, in March\n\n" + CLEAN.replace("\n", "\r\n,,,\r\n"),
        "\n".join([HEADER, *ROWS[::-1]]),
        "\n".join([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
        "\n".join([f",{HEADER}", *(f"{index},{row}" for index, row in enumerate(ROWS))]),
        "\n".join(",".join(line.split(",")[::-1]) for line in CLEAN.splitlines()),
    ],
)
def test_a_table_as_people_save_it_has_the_same_hash(text):
    assert from_text(text).sha256 == from_text(CLEAN).sha256


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ("0.75", "", "row 6, column 'observation_0'"),
        ("0.75", "NaN", "row 6, column 'observation_0'"),
        ("0.75", "broken", "row 6, column 'observation_0'"),
        (",12,", ',"1,234",', "row 6, column 'observation_1'"),
        ("idle,2", ",2", "row 5, column 'action'"),
        ("true", "2", "row 5, column 'terminated'"),
        ("2,1,1.5", "2,0,1.5", "row 7, column 'step'"),
        ("2,1,1.5", ",1,1.5", "row 7, column 'episode'"),
    ],
)
def test_a_fault_is_placed_as_an_editor_numbers_it(old, new, place):
    with pytest.raises(InputError, match=place):
        from_text("Title\n\n" + CLEAN.replace(old, new))


def test_thousands_are_read_only_where_they_are_plain():
    grouped = CLEAN.replace(",12,", ',"1,234.5",')
    assert from_text(grouped).observation[2, 1] == 1234.5
    assert from_text(CLEAN.replace(",12,", ',"1,234",'), decimal=".").observation[2, 1] == 1234
    with pytest.raises(InputError, match="row 5, column 'observation_1'"):
        from_text(grouped.replace(",13,", ',"1,5",'))


def test_other_data_is_refused_by_its_hash():
    with pytest.raises(InputError, match=r"data\.sha256"):
        from_text(CLEAN.replace("-1", "-2"), sha256=from_text(CLEAN).sha256)


@settings(max_examples=25, deadline=None)
@given(st.lists(st.integers(1, 5), min_size=1, max_size=5), st.randoms())
def test_rows_in_any_order_are_sorted_into_their_episodes(lengths, random):
    random.shuffle(order := list(range(rows := sum(lengths))))
    table = {
        "episode": np.repeat(np.arange(len(lengths)), lengths),
        "step": np.concatenate([np.arange(each) for each in lengths]),
        "observation": np.arange(rows),
    }
    log = from_columns(rows, **{name: values[order] for name, values in table.items()})
    assert (log.lengths.tolist(), log.observation.ravel().tolist()) == (lengths, list(range(rows)))


@pytest.mark.parametrize(
    ("columns", "borders", "terminated"),
    [
        ({}, [0, 4], [0]),
        ({"terminated": [0, 1, 0, 0]}, [0, 2, 4], [1, 0]),
        ({"terminated": [1, 1, 1, 1], "episode": [7] * 4}, [0, 1, 2, 3, 4], [1] * 4),
        ({"timeouts": [1, 0, 0, 0], "terminals": [0, 0, 0, 1]}, [0, 1, 4], [0, 1]),
        ({"terminals": [0, 1, 1, 0], "episode_terminals": [0, 0, 1, 1]}, [0, 3, 4], [1, 0]),
        ({"step": [0, 1, 3, 4]}, [0, 2, 4], [0, 0]),
        ({"step": [0, 1, 2, 0]}, [0, 3, 4], [0, 0]),
        ({"timestamp": [f"2025-03-01 10:{each}" for each in (10, 20, 30, 55)]}, [0, 3, 4], [0, 0]),
        ({"date": ["30/01/2025", "31/01/2025", "01/02/2025", "02/02/2025"]}, [0, 4], [0]),
        ({"next_observation": [1.5, 9, 3.5, 4.5]}, [0, 2, 4], [0, 0]),
    ],
)
def test_endings(columns, borders, terminated):
    log = from_columns(4, **columns)
    assert (log.borders.tolist(), log.terminated.tolist()) == (borders, terminated)


def test_a_date_that_reads_two_ways_needs_its_format():
    dates = ["01/02/2025", "02/02/2025", "03/02/2025"]
    with pytest.raises(InputError, match=r"data\.time_format"):
        from_columns(3, date=dates)
    assert from_columns(3, options={"time_format": "%d/%m/%Y"}, date=dates).episodes == 1


def test_a_final_observation_is_never_the_next_episodes_start():
    own = from_columns(4, episode=[0, 0, 1, 1], next_observation=[1.5, 9, 3.5, np.nan])
    assert (own.has_final.tolist(), own.final_observation.tolist()) == ([True, False], [[9], [0]])
    shifted = from_columns(4, episode=[0, 0, 1, 1], next_observation=[1.5, 2.5, 3.5, 4.5])
    assert shifted.has_final.tolist() == [False, True]


def test_done_at_a_time_limit_is_a_cut_but_terminated_is_believed():
    flags = np.isin(np.arange(70), [29, 39, 69])
    assert from_columns(70, done=flags).terminated.tolist() == [False, True, False]
    assert from_columns(70, terminated=flags).terminated.all()
    assert from_columns(70, options={"time_limit": 0}, done=flags).terminated.all()


def test_mixed_actions_put_choices_first_and_decode_to_the_tables():
    log = from_columns(3, options={"action": "power,gear"}, power=[10.5, 20.5, 15.5], gear=[3, 1, 2])
    assert log.action.tolist() == [[2, -1], [0, 1], [1, 0]]
    assert decoder(log.spaces, 0)(log.action).tolist() == [[10.5, 3], [20.5, 1], [15.5, 2]]
    assert from_columns(2, options={"action_kind": "number"}).action.tolist() == [[-1], [1]]


def test_actions_past_an_environments_bounds_are_clipped_unless_their_units_differ():
    spaces = purerl.describe(gs.Box(-9, 9, (1,)), gs.Box(-2, 2, (1,)))
    assert from_columns(3, spaces, action=[1, -1, 2.5]).action.tolist() == [[0.5], [-0.5], [1]]
    with pytest.raises(InputError, match=r"row 1 .*'action'.*data\.clip"):
        from_columns(3, spaces, action=[0, 50, 100])


def test_texts_are_coded_in_an_environments_numbers_only_in_a_given_order():
    spaces = purerl.describe(gs.Discrete(3), gs.Discrete(2))
    table = {"observation": [2, 0], "action": ["idle", "heat"]}
    with pytest.raises(InputError, match=r"data\.choices\.action"):
        from_columns(2, spaces, **table)
    log = from_columns(2, spaces, {"choices": {"action": "idle,heat"}}, **table)
    assert (log.action.tolist(), log.observation.tolist()) == ([[0], [1]], [[0, 0, 1], [1, 0, 0]])


def test_digits_that_matter_are_kept():
    assert from_columns(2, observation=[1e9, 1e9 + 1]).observation.ravel().tolist() == [1e9, 1e9 + 1]
    assert from_columns(2, observation=[0.1, 0.2]).observation.dtype == np.float32


def test_a_mask_counts_the_choices_and_must_allow_the_action():
    assert from_columns(2, mask=[[1, 0, 1], [0, 1, 1]]).spaces.action_counts == (3,)
    with pytest.raises(InputError, match=r"row 1 .* forbids"):
        from_columns(2, mask=[[1, 0, 1], [1, 0, 1]])


def test_pickles_are_refused():
    np.savez("log.npz", observation=np.array([{}], object), action=[0])
    with pytest.raises(InputError, match="pickled"):
        read_data(DataConfig(file="log.npz"))


def test_check_data_says_what_it_understood():
    Path("log.csv").write_text(CLEAN.replace("reward", "profit"))
    assert purerl.check_data("log.csv").command == "purerl run bc --data log.csv"
    found = purerl.check_data("log.csv", {"data.reward": "profit"})
    assert found.as_json()["returns"] == {"min": -1, "mean": 1.25, "max": 3.5}
    assert (found.variety, found.columns[2].shares) == (1, (("heat", 0.5), ("idle", 0.5)))
    assert str(found).endswith("purerl run offline --data log.csv --set data.reward=profit")


@pytest.mark.slow
def test_a_dataframe_parquet_and_hdf5_give_what_the_csv_does():
    import h5py
    import pandas

    clean, frame = from_text(CLEAN), pandas.read_csv("log.csv")
    frame.to_parquet("log.parquet")
    with h5py.File("log.h5", "w") as file:
        for name, column in frame.items():
            file[name] = column.tolist()
    logs = [read_data(DataConfig(file=name)) for name in ("log.parquet", "log.h5")]
    logs += [read_data(DataConfig(), each) for each in (frame, frame.set_index(["episode", "step"]))]
    assert [log.sha256 for log in logs] == [clean.sha256] * 4


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_minari(monkeypatch, tmp_path):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    with pytest.raises(InputError, match="minari download own-v0"):
        read_data(DataConfig(file="minari:own-v0"))
    flags = {"terminations": [False, False], "truncations": [False, True]}
    episode = EpisodeBuffer(observations=[0, 2, 1], actions=[1, 0], rewards=[1.0, 2.0], **flags)
    minari.create_dataset_from_buffers(
        "own-v0", [episode], observation_space=gs.Discrete(3), action_space=gs.Discrete(4)
    )
    log = read_data(DataConfig(file="minari:own-v0"))
    assert (log.observation.tolist(), log.final_observation.tolist()) == ([[1, 0, 0], [0, 0, 1]], [[0, 1, 0]])
    assert (log.spaces.action_counts, log.returns.tolist(), log.terminated.any()) == ((4,), [3], False)
