import pytest

from specsense_blocks import InputError
from specsense_blocks.channels import Channel, load_channels

EXPECTED = [Channel("Calling", 446.0e6, 446.0125e6), Channel("Kanal Süd", 446.0125e6, 446.025e6)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "name,freq,width\nCalling,446.00625M,12.5k\nKanal Süd,446018750,12500\n"),
        (
            "a.csv",
            '\ufeffOur channels\r\n\r\n"Name","Frequency (MHz)","Bandwidth [kHz]","Note"\r\nCalling,446.00625,12.5,x\r\n,,,\r\nKanal Süd, 446.01875 ,12.5,\r\n',
        ),
        ("a.csv", "name;freq_mhz;width_khz\nCalling;446,00625;12,5\nKanal Süd;446,01875;12,5"),
        ("a.tsv", "lower\tupper\tlabel\n446M\t446.0125 MHz\tCalling\n# a note\n446.0125M\t446.025M\tKanal Süd\n"),
        (
            "a.toml",
            'width = "12.5k"\nchannels = [{name = "Calling", freq = "446.00625M"}, {name = "Kanal Süd", freq_hz = 446018750}]',
        ),
    ],
)
def test_files_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert load_channels(str(tmp_path / name)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"name,freq,width\na,446.00625,12.5\n", "line 2: is 446.00625 in Hz, kHz or MHz"),
        (b"a,446M,12.5k\n", "no heading"),
        (b"name,freq,width\na,446M,\n", "needs a frequency and a width"),
        (b"name,freq,width\nS\xfcd,446M,12k\n", "not UTF-8"),
    ],
)
def test_an_ambiguous_file_names_the_cause(tmp_path, text, message):
    (tmp_path / "a.csv").write_bytes(text)
    with pytest.raises(InputError, match=message):
        load_channels(str(tmp_path / "a.csv"))


def test_grids_and_names():
    assert load_channels("446.00625M:446.19375M:12.5k") == load_channels("PMR446")
    assert len(load_channels("pmr446")) == 16
    assert {channel.name: channel[1:] for channel in load_channels("wifi")}["36"] == (5170e6, 5190e6)
    for name in ("wifi", "fm", "fm-us", "airband", "uhf-tv", "uhf-tv-us", "ism"):
        assert len({channel.name for channel in load_channels(name)}) == len(load_channels(name)) > 10
