"""The language server, through a small client of the protocol and through Neovim."""

import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, ROOT

BINARY = BUILD / "bin/safecuda"

REVERSE = """import std;
struct Pair { int low; int high; };
__device__ float twice(float v) { return shuffle_xor(v, 1) + v; }
__global__ void reverse(int n, const float a[n][64], float b[n][64]) @ {block == n, thread == 64} {
  block:1 float out[64] <> b[__blockId];
  invoke(block:1) {
    SHARED float s[64];
    int me = __threadId, team = me / 32, row = __blockId, last = n - 1;
    Pair pair{me, 63 - me};
    auto mirror = [&] { return s[pair.high]; };
    /* é😀 */ s[me] = twice(a[row][me]);
    out[me] = mirror() + std::reduce(1.0f, [](float p, float q) { return p + q; });
  }
}
"""


def place(text, marker):
    """The position of `|` in a piece of the text, in the protocol's units."""
    before = text[: text.index(marker.replace("|", "")) + marker.index("|")]
    return {"line": before.count("\n"), "character": len(before.rpartition("\n")[2].encode("utf-16-le")) // 2}


def apply(text, edits):
    lines = text.split("\n")
    for edit in sorted(
        edits, key=lambda edit: [-edit["range"]["start"][part] for part in ("line", "character")]
    ):
        start, end = edit["range"]["start"], edit["range"]["end"]
        line = lines[start["line"]]
        lines[start["line"]] = line[: start["character"]] + edit["newText"] + line[end["character"] :]
    return "\n".join(lines)


class Client:
    def __init__(self, folder, *flags, initialize=True):
        self.process = subprocess.Popen(
            [BINARY, "lsp", *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.uri, self.version, self.id = (folder / "a kernel é.scu").as_uri(), 0, 0
        if initialize:
            self.request("initialize", capabilities={})

    def write(self, body):
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def receive(self):
        length = int(self.process.stdout.readline().split()[1])
        return json.loads(self.process.stdout.read(length + 2))

    def request(self, method, **params):
        self.id += 1
        self.send(id=self.id, method=method, params={"textDocument": {"uri": self.uri}, **params})
        while (message := self.receive()).get("id") != self.id:
            pass
        return message["result"] if "result" in message else message["error"]

    def type(self, text):
        self.version += 1
        self.text, document = text, {"uri": self.uri, "version": self.version, "text": text}
        method = "textDocument/didOpen" if self.version == 1 else "textDocument/didChange"
        self.send(method=method, params={"textDocument": document, "contentChanges": [{"text": text}]})

    def check(self, text):
        self.type(text)
        published = self.receive()["params"]
        assert published["version"] == self.version
        return published["diagnostics"]

    def at(self, method, marker):
        return self.request(f"textDocument/{method}", position=place(self.text, marker))

    def everywhere(self, method):
        ends = {"start": {"line": 0, "character": 0}, "end": {"line": 999, "character": 0}}
        return self.request(f"textDocument/{method}", range=ends, context={"diagnostics": []})


@pytest.fixture
def start(tmp_path):
    clients = []
    yield lambda *flags: clients.append(Client(tmp_path, *flags)) or clients[-1]
    for client in clients:
        assert client.request("shutdown") is None
        client.send(method="exit")
        assert client.process.wait(10) == 0


def test_a_race_comes_with_its_other_access(start):
    client = start()
    text = (
        "__global__ void k(int n, float x[n]) @ {block == ceil_div(n, 256)} {\r\n  int i = rank(thread);\r\n"
    )
    (race,) = client.check(text + "  if (i > 0 && i < n) x[i] = x[i - 1];\r\n}\r\n")
    assert (race["code"], race["range"]["start"]) == ("race", {"line": 2, "character": 22})
    assert race["relatedInformation"][0]["location"]["range"]["start"] == {"line": 2, "character": 29}
    assert "n = 257" in race["message"]
    assert client.check(text + "  if (i < n) x[i] = 1;\r\n}\r\n") == []


def test_hover_gives_levels_and_needs(start):
    client = start()
    assert client.check(REVERSE) == []
    for marker, words in {
        "s[m|e] = twice": "int me\n\nLevel thread",
        "te|am": "Level warp here",
        "a[|row]": "Level block",
        "la|st": "Level grid",
        "o|ut[me]": "block:1 float out[64]",
        "tw|ice(a": "It needs thread >= 32",
        "tw|ice(float": "It needs thread >= 32",
        "rev|erse": "64 threads",
        "pair.hi|gh": "int high",
        "std::red|uce": "thread >= 1",
    }.items():
        assert words in client.at("hover", marker)["contents"]["value"], marker
    assert client.at("hover", "/* |é") is None


def test_hover_speaks_only_of_its_own_place(start):
    client = start()
    assert client.check(KERNEL % "int i = 0; i += __threadId; if (i == 3) out[i] = 1;") == []
    for marker, words in {
        "int |i": "Level grid here: its initial value is the same",
        "(|i == 3": "Level thread here: its value may differ",
        "out[|i]": "Level grid here: its value is the same in all the threads that get here.",
    }.items():
        assert words in client.at("hover", marker)["contents"]["value"], marker


def test_a_scopes_name_and_a_tile_operation_are_known(start):
    client = start()
    body = "at(warp:1) a; at(warp:1) b; invoke(a) { int i = a.id; } store(out, 0, zeros<float, 64>());"
    client.check(KERNEL % body)
    for use in "invoke(|a)", "|a.id":
        assert "A name for" in client.at("hover", use)["contents"]["value"]
        assert client.at("definition", use)["range"]["start"] == place(client.text, "|a; at")
    assert "Built into the language" in client.at("hover", "st|ore")["contents"]["value"]
    assert client.at("definition", "st|ore") is None
    client.check(KERNEL % "at(warp:3) a;")
    assert "A name for a group" in client.at("hover", "|a;")["contents"]["value"]


def test_a_slow_access_is_a_warning(start):
    (warning,) = start().check((ROOT / "examples/transpose_tiled.scu").read_text())
    assert (warning["severity"], warning["code"]) == (2, "performance")
    assert "32-way bank conflict" in warning["message"] and "to 33" in warning["message"]


def test_the_library_opens_whole_and_without_errors(start):
    client = start()
    client.check(REVERSE)
    copy = Path(client.at("definition", "std::red|uce")["uri"].removeprefix("file://"))
    assert {file.name for file in copy.parent.iterdir()} == {file.name for file in ROOT.glob("stdlib/*.scu")}
    client.uri, client.version = copy.as_uri(), 0
    assert client.check(copy.read_text() + "oops") == []


def test_definitions(start, tmp_path):
    (tmp_path / "two.scu").write_text("constexpr int kTwo = 2;\n")
    client = start()
    text = 'import "two.scu";\n' + REVERSE.replace("n - 1", "n - kTwo")
    client.check(text)
    for use, definition in {
        "s[m|e] = twice": "|me = __threadId",
        "return |s[pair": "|s[64]",
        "pair.hi|gh": "|high; }",
        "Pa|ir pair": "|Pair {",
        "tw|ice(a": "|twice(float",
    }.items():
        found = client.at("definition", use)
        assert (found["uri"], found["range"]["start"]) == (client.uri, place(text, definition)), use
    assert client.at("definition", "k|Two")["uri"] == (tmp_path / "two.scu").as_uri()
    found = client.at("definition", "std::red|uce")
    line = Path(found["uri"].removeprefix("file://")).read_text().split("\n")[found["range"]["start"]["line"]]
    assert " reduce(" in line
    assert client.at("definition", "__thread|Id") is None


def test_a_hint_stands_at_each_inserted_barrier(start):
    client = start()
    client.type(REVERSE.replace(" + std::reduce(1.0f, [](float p, float q) { return p + q; })", ""))
    (hint,) = client.everywhere("inlayHint")
    assert (
        hint["label"] == "barrier;"
        and "`s[me]" in hint["tooltip"]
        and "`s[pair.high]` on line 10" in hint["tooltip"]
    )


KERNEL = "__global__ void k(float out[64]) @ {block == 1, thread == 64, SMEM: 256B} {\n  %s\n}\n"


@pytest.mark.parametrize(
    ("body", "title"),
    [
        ("out[__threadId] = 1", "add `;`"),
        ("out[__thraedId] = 1;", "write `__threadId`"),
        ("atomicAdd(&out[0], 1);", "write `atomic_add`"),
        ("out[__threadId] = std::reduce(1.0f, [](float a, float b) { return a + b; });", "add `import std;`"),
        ("invoke(warp) { out[__threadId] = 1; }", "lower `out` to warp:1"),
        ("SHARED float s[65]; s[__threadId] = 1;", "allow 260 bytes"),
        ("out[__threadId] = 1; float v = out[63 - __threadId];", "add `__syncthreads();`"),
    ],
)
def test_a_quick_fix_mends_its_error(start, body, title):
    client = start("--no-auto-sync")
    assert len(client.check(KERNEL % body)) == 1
    (action,) = client.everywhere("codeAction")
    assert action["title"] == title
    assert client.check(apply(client.text, action["edit"]["changes"][client.uri])) == []


@pytest.mark.parametrize(
    ("body", "is_offered"),
    [
        ("float v = 0; for (out[__threadId] = 1;\n v < out[63 - __threadId]; v++) {}", False),
        ("for (int i = 0; i < 2;\n out[(__threadId + i) % 64] = 1) { i++; }", False),
        ("out[__threadId] = 1; /* ( */ // else\n float v = out[63 - __threadId];", True),
        ("if (__blockId == 0) // ;\n invoke(warp) { out[__threadId] = 1; }", False),
        ("if (__blockId == 0) { invoke(warp) { out[__threadId] = 1; } }", True),
    ],
)
def test_a_quick_fix_adds_a_statement_only_where_one_can_stand(start, body, is_offered):
    client = start("--no-auto-sync")
    assert client.check(KERNEL % body) != []
    actions = client.everywhere("codeAction")
    assert len(actions) == is_offered
    for action in actions:
        assert client.check(apply(client.text, action["edit"]["changes"][client.uri])) == []


SCATTER = """
__global__ void k(int n, const int to[n], const int x[n], int y[n]) @ {block == n, thread == 1} {
  %s
}
"""


@pytest.mark.parametrize(
    ("body", "errors", "title"),
    [
        ("y[to[blockIdx.x]] = 1;", 1, "add `requires(distinct(to))`"),
        (
            "y[blockIdx.x] = x[to[blockIdx.x]];",
            0,
            "add `requires(within(to, 0, n))` to remove this run-time check",
        ),
    ],
)
def test_a_quick_fix_states_a_fact(start, body, errors, title):
    client = start()
    assert len(client.check(SCATTER % body)) == errors
    (action,) = client.everywhere("codeAction")
    assert action["title"] == title
    assert client.check(apply(client.text, action["edit"]["changes"][client.uri])) == []
    assert title not in [left["title"] for left in client.everywhere("codeAction")]


def test_hints_follow_a_saved_import(start, tmp_path):
    client, imported = start(), tmp_path / "flip.scu"
    client.request("initialize", capabilities={"workspace": {"inlayHint": {"refreshSupport": True}}})
    imported.write_text("constexpr int kFlip = 63;")
    client.check('import "flip.scu";' + KERNEL % "out[__threadId] = 1; float v = out[__threadId ^ kFlip];")
    assert len(client.everywhere("inlayHint")) == 1
    imported.write_text("constexpr int kFlip = 0;")
    client.send(method="textDocument/didSave", params={"textDocument": {"uri": imported.as_uri()}})
    refresh = client.receive()
    assert refresh["method"] == "workspace/inlayHint/refresh"
    client.send(id=refresh["id"], result=None)
    assert client.everywhere("inlayHint") == []


def test_half_typed_code_gets_ordinary_errors(start):
    client, dice = start(), random.Random(0)
    for _ in range(40):
        cut = dice.randrange(len(REVERSE))
        for diagnostic in client.check(
            REVERSE[:cut] + dice.choice(["", REVERSE[cut + dice.randrange(12) :]])
        ):
            assert "code" in diagnostic, client.text
    client.check(REVERSE.replace("out[me] = mirror", "out[me = mirror"))
    assert "It needs thread >= 32" in client.at("hover", "tw|ice(float")["contents"]["value"]
    assert client.at("definition", "a[|row]")["range"]["start"] == place(REVERSE, "|row = ")


def test_a_newer_edit_cancels_an_older_one(start):
    client = start()
    client.type(
        KERNEL
        % "".join(f"out[__threadId] += out[(__threadId + {i}) % 64 * 0 + __threadId];" for i in range(3000))
    )
    client.send(
        id="old",
        method="textDocument/hover",
        params={"textDocument": {"uri": client.uri}, "position": {"line": 1, "character": 3}},
    )
    client.type(KERNEL % "oops;")
    assert client.receive()["error"]["code"] == -32801
    assert client.receive()["params"]["version"] == 2


def test_bad_messages_are_refused(start):
    client = start()
    client.write(b"{not json")
    assert client.receive()["error"]["code"] == -32700
    assert client.request("textDocument/rename")["code"] == -32601
    (binary,) = client.check("\0")
    assert "binary file" in binary["message"]
    assert client.request("textDocument/hover")["code"] == -32602


def test_malformed_requests(start):
    client = start()
    for body, code in (
        (b'{"id":1,"method":"x","params":' + b"[" * 200_000 + b"]" * 200_000 + b"}", -32700),
        (b"[]", -32600),
        (b'{"id":{},"method":"shutdown"}', -32600),
        (b'{"id":1,"method":7}', -32600),
    ):
        client.write(body)
        assert client.receive()["error"]["code"] == code
    assert client.check('// \\" ' + "[" * 9999) == []
    client.process.stdin.write(b'content-type: a\r\ncontent-length:21\r\n\r\n{"id":1,"method":"x"}')
    client.process.stdin.flush()
    assert client.receive()["error"]["code"] == -32601


def test_nothing_is_served_before_initialize_or_after_shutdown(tmp_path):
    client = Client(tmp_path, initialize=False)
    client.type("oops")
    assert client.request("shutdown")["code"] == -32002
    assert "capabilities" in client.request("initialize", capabilities={})
    assert client.at("hover", "|oops") is None
    assert client.request("shutdown") is None
    client.type("oops")
    for method in "textDocument/hover", "shutdown", "initialize":
        assert client.request(method)["code"] == -32600
    client.send(method="exit")
    assert (client.process.stdout.read(), client.process.wait(10)) == (b"", 0)


def test_exit_without_shutdown_is_a_failure(tmp_path):
    client = Client(tmp_path)
    client.send(method="exit")
    assert client.process.wait(10) == 1


@pytest.mark.parametrize(
    ("form", "is_local"),
    [
        ("file://{}", True),
        ("file:{}", True),
        ("FILE://localhost{}", True),
        ("file://{}?a/b#c/d", True),
        ("file://elsewhere.invalid{}", False),
        ("git:{}", False),
        ("untitled:1", False),
    ],
)
def test_imports_are_found_beside_a_file_uri(start, tmp_path, form, is_local):
    imported = tmp_path / "100% #é" / "value.scu"
    imported.parent.mkdir()
    imported.write_text("constexpr int kValue = 1;")
    client = start()
    client.uri = form.format(imported.with_name("k.scu").as_uri().removeprefix("file://"))
    assert (client.check('import "value.scu"; constexpr int kSame = kValue;') == []) == is_local
    if is_local:
        assert client.at("definition", "= kV|alue")["uri"] == imported.as_uri()


NEOVIM_SCRIPT = """
vim.cmd("filetype on | syntax on")
vim.lsp.enable("safecuda")
vim.cmd.edit(arg[1])
local function wait_for(count)
  assert(vim.wait(30000, function() return #vim.diagnostic.get(0) == count end))
end
wait_for(1)
local seen = { code = vim.diagnostic.get(0)[1].code, syntax = vim.fn.synIDattr(vim.fn.synID(6, 3, 1), "name") }
vim.diagnostic.jump({ count = 1 })
vim.lsp.buf.code_action({ apply = true })
wait_for(0)
seen.mended = vim.api.nvim_get_current_line()
vim.lsp.inlay_hint.enable()
assert(vim.wait(30000, function() return #vim.lsp.inlay_hint.get({ bufnr = 0 }) > 0 end))
vim.lsp.buf.definition()
assert(vim.wait(30000, function() return vim.fn.line(".") == 3 end))
io.write(vim.json.encode(seen))
"""


@pytest.mark.skipif(not shutil.which("nvim"), reason="Neovim is not installed")
def test_neovim(tmp_path):
    (tmp_path / "k.scu").write_text(REVERSE.replace("twice(a", "twiec(a"))
    (tmp_path / "script.lua").write_text(NEOVIM_SCRIPT)
    homes = {f"XDG_{kind}_HOME": str(tmp_path) for kind in ("CONFIG", "DATA", "STATE", "CACHE")}
    environment = {**os.environ, **homes, "PATH": f"{BINARY.parent}:{os.environ['PATH']}"}
    command = [
        "nvim",
        "--clean",
        "--cmd",
        "set runtimepath+=.",
        "-l",
        tmp_path / "script.lua",
        tmp_path / "k.scu",
    ]
    done = subprocess.run(
        command, cwd=ROOT / "editors/nvim", env=environment, capture_output=True, text=True, timeout=100
    )
    assert done.returncode == 0, done.stderr
    mended = "    /* é😀 */ s[me] = twice(a[row][me]);"
    assert json.loads(done.stdout) == {"code": "name", "syntax": "safecudaScope", "mended": mended}
