import struct

import pytest
from tensorboardX import SummaryWriter
from tensorboardX.proto.event_pb2 import Event

from gated_jax import training
from tests.training.toy import KEYS, POPULATION, fit


def scalars(folder):
    """An event file holds records: a length, its checksum, an event, its checksum."""
    raw, found = next(folder.iterdir()).read_bytes(), {}
    while raw:
        (size,) = struct.unpack_from("<Q", raw)
        event, raw = Event.FromString(raw[12 : 12 + size]), raw[16 + size :]
        found |= {(value.tag, event.step): value.simple_value for value in event.summary.value}
    return found


def test_tensorboard_gets_each_finite_figure_of_each_member(tmp_path):
    with SummaryWriter(str(tmp_path)) as writer:
        log = training.tensorboard(writer)
        history = fit(key=KEYS, params=POPULATION, callbacks=[log]).history
        log({"step": 9, "loss": 2.0, "error": None}, None)
    expected = {(f"{name}/{i}", r["step"]): r[name][i] for r in history for name in ("loss", "error") for i in range(3)}
    assert scalars(tmp_path) == pytest.approx(expected | {("loss", 9): 2.0})
