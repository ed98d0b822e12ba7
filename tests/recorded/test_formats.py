"""Files are read, and measurements converted, as Stim does."""

import numpy as np
import pytest
import stim

from qecsweep import Decoder, InputError
from qecsweep.points.recordings import conversion_of, shot_file
from qecsweep_kernels.circuit.parser import parse_circuit
from qecsweep_kernels.sampler.backend import backend_type
from qecsweep_kernels.shots.bits import from_words, to_words
from qecsweep_kernels.shots.conversion import Converter
from qecsweep_kernels.shots.recorded import READERS
from qecsweep_kernels.shots.records import on_host
from qecsweep_kernels.shots.rows import Field
from recorded.experiments import memory, run_on_hardware, write_bits, write_folder

RANGES = [(0, 1), (1, 70), (500, 200), (71, 3), (63, 130), (640, 5), (700, 5), (0, 0), (0, 999)]


def reader_of(path, width):
    return shot_file(path).open(Field("measurement", width))


@pytest.mark.parametrize("form", READERS)
@pytest.mark.parametrize(("width", "density"), [(1, 0.5), (8, 0.1), (67, 0.5), (255, 0.001), (700, 0.002)])
def test_any_range_of_any_format_is_what_stim_wrote(tmp_path, monkeypatch, form, width, density):
    monkeypatch.setattr("qecsweep_kernels.shots.delimited_rows._CHUNK_BYTES", 101)
    bits = np.random.default_rng(width).random((640, width)) < density
    write_bits(path := tmp_path / f"shots.{form}", bits)

    reader = reader_of(path, width)

    for first, rows in RANGES:
        expected = np.packbits(bits[first : first + rows], axis=1, bitorder="little")
        assert np.array_equal(reader.read(rows, first), expected), (first, rows)


@pytest.mark.parametrize("form", ["01", "hits", "dets"])
@pytest.mark.parametrize("ending", [b"\r\n", b"\r", b" \n"])
def test_line_ends_may_be_any_systems(tmp_path, monkeypatch, form, ending):
    monkeypatch.setattr("qecsweep_kernels.shots.delimited_rows._CHUNK_BYTES", 7)
    bits = np.random.default_rng(1).random((50, 5)) < 0.2
    write_bits(path := tmp_path / f"shots.{form}", bits)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", ending))

    assert np.array_equal(reader_of(path, 5).read(99, 0), np.packbits(bits, axis=1, bitorder="little"))


@pytest.mark.parametrize(("form", "text"), [("hits", "1,1,2\n"), ("dets", "shot M1 M1 M2\n")])
def test_a_bit_that_is_named_twice_is_read_as_by_stim(tmp_path, form, text):
    (path := tmp_path / f"shots.{form}").write_text(text)
    expected = stim.read_shot_data_file(path=str(path), format=form, num_measurements=3, bit_packed=True)
    assert np.array_equal(reader_of(path, 3).read(1, 0), expected)


@pytest.mark.parametrize("saved", [np.asfortranarray, np.float32, lambda b: np.packbits(b, 1, "little")])
def test_an_array_may_be_of_any_type_or_packed(tmp_path, saved):
    bits = np.random.default_rng(1).random((20, 13)) < 0.5
    np.save(path := tmp_path / "shots.npy", saved(bits))
    assert np.array_equal(reader_of(path, 13).read(20, 0), np.packbits(bits, axis=1, bitorder="little"))


@pytest.mark.parametrize("form", READERS)
def test_a_wider_file_is_refused(tmp_path, form):
    write_bits(path := tmp_path / f"shots.{form}", np.ones((64, 13), bool) & (np.arange(13) > 11))
    with pytest.raises(InputError, match=rf"shots.{form}: .* but the model has 12 measurements"):
        reader_of(path, 12).read(999, 0)


@pytest.mark.parametrize("form", ["01", "b8", "r8", "ptb64", "npy"])
def test_a_file_that_ends_within_a_shot_is_refused(tmp_path, form):
    write_bits(path := tmp_path / f"shots.{form}", np.ones((64, 20), bool))
    path.write_bytes(path.read_bytes()[:-2])
    with pytest.raises(InputError, match=f"shots.{form}"):
        reader_of(path, 20).read(999, 0)


def test_signs_are_not_taken_for_bits(tmp_path):
    np.save(path := tmp_path / "shots.npy", [[1, 1], [1, -1]])
    with pytest.raises(InputError, match="Shot 1 has the value -1"):
        reader_of(path, 2).read(2, 0)


ODD_CIRCUIT = """
    RX 2
    X 0
    CX sweep[70] 0 sweep[1] 1
    CZ sweep[3] 2
    REPEAT 40 {
        M !0 1
        CX rec[-1] 0
        CY sweep[2] 1
        MPP X2*Z1
        HERALDED_ERASE(0.1) 3
        MPAD 1
        DETECTOR rec[-5] rec[-3] rec[-3] rec[-1]
        DETECTOR rec[-3] rec[-2]
        OBSERVABLE_INCLUDE(2) rec[-4] rec[-5]
    }
    DETECTOR
"""


@pytest.mark.parametrize("text", [ODD_CIRCUIT, str(memory(5, 4, code="surface_code:rotated_memory_z"))])
@pytest.mark.parametrize("shots", [0, 1, 333])
def test_any_measurements_and_sweep_bits_convert_as_in_stim(monkeypatch, device, text, shots):
    monkeypatch.setattr("qecsweep_kernels.shots.conversion._CACHED_WORDS", 500)
    circuit, rng, xp = stim.Circuit(text), np.random.default_rng(1), backend_type(device).xp
    inputs = [rng.random((shots, n)) < 0.5 for n in (circuit.num_measurements, circuit.num_sweep_bits)]
    expected = circuit.compile_m2d_converter().convert(
        measurements=inputs[0], sweep_bits=inputs[1], separate_observables=True
    )

    convert = Converter(conversion_of(parse_circuit(text)), xp)
    found = convert(*(xp.asarray(to_words(bits, False, np)) for bits in inputs))

    for words, bits in zip(found, expected, strict=True):
        assert np.array_equal(on_host(words), to_words(bits, False, np))
        assert np.array_equal(from_words(on_host(words), bits.shape[1], False, np), bits)


def test_noise_that_stim_lacks_changes_no_conversion():
    noise = "READOUT_NOISE(0.1, 0.2) rec[-1]\nAMPLITUDE_DAMPING(0.1) 0\nHERALDED_ERASE2(0.1) 0 1"
    conversion = conversion_of(parse_circuit(f"X 0\nM 0\n{noise}\nM 0\nDETECTOR rec[-1]"))
    (read,) = conversion.measurements.toarray()
    assert (read.nonzero()[0].tolist(), conversion.signs.tolist()) == ([len(read) - 1], [True])


def test_decode_takes_measurements(cli, tmp_path):
    errors = write_folder(tmp_path / "run", memory(), 500).sum()
    start = "decode", "run/circuit.stim", "--device", "cpu", "--in", "run/m.b8", "--measurements"

    assert f"errors: {errors}\n" in cli(*start, "--sweep", "run/sweep.b8")[1]
    assert "depend on its 3 sweep bits" in cli(*start)[2]


def test_decode_takes_the_parquet_that_sample_writes(cli, tmp_path):
    stim.Circuit.generated(
        "repetition_code:memory", distance=3, rounds=3, before_round_data_depolarization=0.2
    ).to_file("c.stim")
    for out, more in (("s.parquet", ["--measurements"]), ("s.01", [])):
        cli("sample", "c.stim", "--shots", "500", "--seed", "1", "--device", "cpu", "--out", out, *more)

    def decoded(*arguments):
        return cli("decode", "c.stim", "--device", "cpu", "--in", *arguments)[:2]

    expected = decoded("s.01", "--appended-observables")
    assert expected[0] == 0
    assert decoded("s.parquet", "--appended-observables") == expected
    assert decoded("s.parquet", "--measurements") == expected


@pytest.mark.parametrize("bit_packed", [False, True])
def test_a_decoder_takes_measurements(device, bit_packed):
    circuit = memory()
    inputs = run_on_hardware(circuit, 200)
    events, flips = circuit.compile_m2d_converter().convert(
        measurements=inputs[0], sweep_bits=inputs[1], separate_observables=True, bit_packed=bit_packed
    )
    decoder = Decoder(circuit, device=device)

    given = [np.packbits(bits, axis=1, bitorder="little") if bit_packed else bits for bits in inputs]
    found = decoder.decode_measurements(*given, bit_packed=bit_packed)

    assert np.array_equal(found.observables, flips)
    assert np.array_equal(found.predictions, decoder.decode(events, bit_packed=bit_packed).predictions)
    with pytest.raises(InputError, match="200 shots, but sweep_bits has 199"):
        decoder.decode_measurements(given[0], given[1][1:], bit_packed=bit_packed)
