import urllib.error
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import COMMAND, background, chromium, free_port, wait_until

NAME = "<img src=x onerror=document.title='run'>"


def get(url, **keywords):
    try:
        with urllib.request.urlopen(urllib.request.Request(url, **keywords)) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""
    except OSError:
        return None, ""


@pytest.fixture
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("page"), free_port()
    (folder / "scene.toml").write_text(
        'rate = "250k"\nduration = "1h"\nemitters = [{ signal = "fsk", offset = "50k", on = "30ms", off = "70ms" }]'
    )
    (folder / "daemon.toml").write_text(
        f'name = "{NAME}"\nsource = "sim:scene.toml"\nradio.realtime = true\nsensor = {{ channels = "plan.csv", interval = "500us" }}\n'
        f'outputs = {{ web = {port}, history = "h.sqlite" }}'
    )
    (folder / "plan.csv").write_text(f"name,freq,width\nquiet,-50k,50k\n{NAME},50k,50k\n")
    with background(*COMMAND, "daemon", folder / "daemon.toml"):
        wait_until(lambda: get(f"http://127.0.0.1:{port}/healthz")[0] == 200)
        yield f"http://127.0.0.1:{port}/"


def test_the_page_shows_the_band_and_keeps_names_as_text(page, browser):
    def cells(selector):
        return browser.execute_script(
            f"return [...document.querySelectorAll('{selector} tr')].map(r => [...r.cells].map(c => c.textContent))"
        )

    browser.get(page)
    wait_until(
        lambda: (
            len(cells("#events")) >= 18
            and get(page + "metrics")[1].count("specsense_events_total")
            and float(cells("#channels")[1][3][:-1]) > 29.5
        )
    )
    quiet, used = cells("#channels")
    assert (quiet[0], used[0], browser.title) == ("quiet", NAME, NAME)
    assert (float(quiet[3][:-1]), float(used[3][:-1])) == pytest.approx((0, 30), abs=2)
    assert quiet[5].endswith(" dBFS") and browser.find_element("id", "limit").text == "Limit, 0.5 ms"
    assert browser.find_element("id", "health").text == "healthy"
    browser.refresh()
    assert [row[0] for row in wait_until(lambda: cells("#history")[1:])] == ["quiet", NAME]
    boxes = "const d = waterfall.getContext('2d').getImageData(0, 0, 1400, 380).data; return d.filter((v, n) => n % 4 == 1 && v > 200 && d[n - 1] < 80).length"
    wait_until(lambda: browser.execute_script(boxes) > 100)
    assert all(
        url.startswith(page)
        for url in browser.execute_script("return performance.getEntriesByType('resource').map(r => r.name)")
    )
    assert browser.get_log("browser") == []


def test_metrics(page):
    samples = [
        sample for family in text_string_to_metric_families(get(page + "metrics")[1]) for sample in family.samples
    ]
    assert {"specsense_healthy", "specsense_dropped_samples_total"} <= {sample.name for sample in samples}
    assert {sample.labels["channel"] for sample in samples if sample.labels} == {"quiet", NAME}
    limits = {s.labels["burst_s"]: s.value for s in samples if s.name == "specsense_detection_limit_dbfs"}
    assert list(limits) == ["2.5e-05", "0.0001", "0.0005"] and -40 < limits["0.0005"] < limits["0.0001"] < -20


def test_the_server_only_reads_and_only_for_this_computer(page):
    assert get(page + "api/live", method="POST")[0] == 501
    assert get(page + "server.py")[0] == 404
    assert get(page + "api/live?after=soon")[0] == 400
    assert get(page, headers={"Host": "elsewhere.example"})[0] == 403
