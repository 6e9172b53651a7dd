import csv
import shutil
from contextlib import contextmanager

ODD_ID = "<b>\"1\"</b>&amp; 'ид'"
ODD_NAMES = {
    "Cn1c(=O)c2c(ncn2C)n(C)c1=O": "</script><img src=x onerror=\"document.title=1\"> 咖啡因 & 'кофеин' <!--",
    "NC(Cc1c[nH]c2ccccc12)C(=O)O": "=1+1",
    "NC(Cc1ccccc1)C(=O)O": "$$$$",
    "NC(Cc1ccc(O)cc1)C(=O)O": "a|b\tc\nEND IONS",
}
ODD_SOURCE = '<i>é & "q".mgf'
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


def make_odd_run(metaid, samples, folder):
    """The first five sample queries, of which the four above have a structure; then one without a precursor."""
    blocks = (samples / "queries.mgf").read_text().split("END IONS")[:5]
    blocks[0] = blocks[0].replace("BEGIN IONS", f"BEGIN IONS\nFEATURE_ID={ODD_ID}")
    blocks.append("\nBEGIN IONS\nFEATURE_ID=lost\n100.1 5\n120.2 7\n")
    (folder / ODD_SOURCE).write_text("END IONS".join([*blocks, "\n"]), encoding="utf-8")
    rows = [(smiles, name, f"<u>{i}</u>") for i, (smiles, name) in enumerate(ODD_NAMES.items())]
    rows.append(("CCOC(=O)c1ccc(N)cc1", "benzocaine", "CHEBI:116735"))
    with (folder / "db.csv").open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([("smiles", "name", "id"), *rows])
    metaid("identify", folder / ODD_SOURCE, "--db", folder / "db.csv", "-o", folder, "--jobs", 1)
    return folder


@contextmanager
def launch_browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@contextmanager
def open_offline(browser, report, fragment=""):
    """The page once it shows a feature. On leaving, it must have logged nothing and asked for nothing."""
    with browser.new_context(offline=True, viewport={"width": 1440, "height": 900}) as context:
        page, complaints = context.new_page(), []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("request", lambda request: request.url.startswith(report.as_uri()) or complaints.append(request.url))
        page.goto(report.as_uri() + fragment, wait_until="commit")
        page.wait_for_selector("#summary")
        yield page
        assert not complaints, complaints
