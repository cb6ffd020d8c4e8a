import subprocess
import sys

from gateway_rig import Page
from servers import PATIENCE_S, accepts, free_port, until


def test_the_demo_shows_an_open_incident_of_each_detector():
    port = free_port()
    command = [sys.executable, "-m", "edgewarden", "demo", "--serve"]
    with subprocess.Popen([*command, "--listen", f"127.0.0.1:{port}"]) as demo:
        try:
            until(lambda: accepts(port))
            page = Page(f"http://127.0.0.1:{port}")

            def pictured():
                return {one["detector"] for one in page.state()["open"] if one["picture"]}

            until(lambda: pictured() == {"lorawan", "sleep", "drone"}, every_s=0.5)
            assert page.health()["ok"]
            assert all(row["name"] for row in page.devices()[0]["devices"])
            [mote] = page.http.get("/api/devices/mote 3").json()["history"]
            assert len(mote["columns"]["power"]) == len(mote["peers"]["columns"]["power"]) > 3
        finally:
            demo.terminate()
        assert demo.wait(PATIENCE_S) == 0
