"""Each adapter through its real SDK, against the mock; and local commands."""

import json
import sys
import threading
from base64 import b64encode

import psutil
import pytest
from providers import KEY, PREFIXES, FailedJob, Finish, Refusal

from pedra_fast import ModelError, UsageError
from pedra_fast.traffic.adapters import ADAPTERS, load_adapter
from pedra_fast.traffic.adapters.hosted import error_from_status
from pedra_fast.traffic.adapters.interfaces import ModelRequest
from pedra_fast.traffic.experiment.calls import CallRunner, CallStore, ModelCall
from pedra_fast.traffic.records.experiment import Model

pytestmark = pytest.mark.filterwarnings("ignore:The Sora API")

PNG = b"\x89PNG first frame"
HOSTED = [(name, stage) for name in PREFIXES for stage in ADAPTERS[name][1]]
GENERATORS = [name for name, stage in HOSTED if stage == "generator"]


def called(folder, model, stage, prompt="Go on."):
    request = ModelRequest(
        stage=stage,
        prompt=prompt,
        images={"a.png": PNG},
        mask=b"mask",
        seconds=8,
        size=(1280, 720),
        seed=7,
    )
    return CallRunner(
        ModelCall(model, request),
        load_adapter(model, stage, folder),
        CallStore(folder),
        threading.Event(),
    ).run()


@pytest.fixture
def call(providers, tmp_path):
    def run(adapter, stage, *troubles, **fields):
        providers.troubles[:] = troubles
        address = {"base_url": providers.url + PREFIXES[adapter], "key_env": "MOCK_KEY"}
        usual = {"adapter": adapter, "model": "m", "pause": 0.002, "retries": 2, **address}
        return called(tmp_path, Model(**usual | fields), stage)

    yield run
    assert all(KEY.encode() not in file.read_bytes() for file in tmp_path.rglob("*.*"))


@pytest.mark.parametrize(("adapter", "stage"), HOSTED)
def test_a_call_after_a_rate_limit_and_a_server_error(call, providers, adapter, stage):
    state, path = call(adapter, stage, "rate_limit", "server_error")
    expected = {"reasoner": b"an answer", "editor": b"a picture", "generator": b"a video"}
    assert path.read_bytes() == expected[stage] and (state.state, state.retries) == ("done", 2)
    assert len(providers.paid) == 3 and providers.keys == {KEY}
    sent = str(providers.paid[-1])
    assert "Go on." in sent and ("first frame" in sent or b64encode(PNG).decode() in sent)


@pytest.mark.parametrize(("adapter", "stage"), HOSTED)
def test_a_block_is_never_retried(call, providers, adapter, stage):
    is_veo = (adapter, stage) == ("google", "generator")
    state, path = call(adapter, stage, "job_blocked" if is_veo else "block")
    assert (state.error_code, len(providers.paid), path.exists()) == ("policy_block", 1, False)


@pytest.mark.parametrize("adapter", PREFIXES)
def test_other_provider_errors(call, providers, adapter):
    stage = next(iter(ADAPTERS[adapter][1]))
    assert call(adapter, stage, "bad_request").state.error_code == "rejected"
    assert call(adapter, stage, *["server_error"] * 3).state.error_code == "server_error"
    assert len(providers.paid) == 4
    with pytest.raises(UsageError, match=r"refuses the key.*\[MOCK_KEY\]"):
        call(adapter, stage, "bad_key")
    with pytest.raises(ModelError, match=r"m: is rate limited.*goes on from here"):
        call(adapter, stage, *["rate_limit"] * 3)
    providers.paid.clear()
    assert call(adapter, stage, "slow", timeout=0.2).state.error_code == "timeout"
    assert len(providers.paid) == 1


@pytest.mark.parametrize("adapter", PREFIXES)
def test_a_server_that_is_down_counts_against_no_model(call, providers, adapter):
    providers.shutdown()
    providers.server_close()
    with pytest.raises(ModelError, match="is unreachable"):
        call(adapter, next(iter(ADAPTERS[adapter][1])), retries=0)


@pytest.mark.parametrize("adapter", GENERATORS)
def test_a_video_job(call, providers, tmp_path, adapter):
    stored = []
    providers.on_poll = lambda: stored.append(
        json.loads(next(tmp_path.glob("calls/*.json")).read_text())["job"]
    )
    providers.poll_troubles[:] = "rate_limit", "server_error"
    state, _ = call(adapter, "generator", "job_fails")
    assert (state.state, state.retries, len(providers.paid)) == ("done", 1, 2)
    assert stored[0].endswith("job0") and stored[-1].endswith("job1")
    asked = providers.paid[0]
    assert {
        "openai": lambda: (asked["seconds"], asked["size"]) == (b"8", b"1280x720"),
        "google": lambda: (
            asked["parameters"]
            == {"durationSeconds": 8, "aspectRatio": "16:9", "resolution": "720p", "seed": 7}
        ),
        "ark": lambda: [asked[key] for key in ("duration", "resolution", "seed")] == [8, "720p", 7],
    }[adapter]()


@pytest.mark.parametrize("adapter", GENERATORS)
def test_a_job_that_times_out_is_polled_again_and_not_paid_again(call, providers, adapter):
    providers.is_held = True
    assert call(adapter, "generator", timeout=0.3, pause=0.05).state.error_code == "timeout"
    providers.is_held = False
    assert call(adapter, "generator").is_ok and len(providers.paid) == 1


@pytest.mark.parametrize("adapter", ["openai", "ark"])
def test_a_job_that_is_blocked(call, providers, adapter):
    assert call(adapter, "generator", "job_blocked").state.error_code == "policy_block"
    assert len(providers.paid) == 1


@pytest.mark.parametrize(("adapter", "stage"), [("dashscope", "editor"), ("ark", "generator")])
def test_a_download_is_repeated_and_its_call_is_not(call, providers, adapter, stage):
    providers.download_statuses[:] = 503, 403
    assert call(adapter, stage).is_ok and len(providers.paid) == 1
    providers.download_statuses[:] = [403] * 3
    state, _ = call(adapter, stage, model="other")
    assert (state.error_code, len(providers.paid)) == ("download_failed", 2)
    assert bool(state.job) == (stage == "generator")


@pytest.mark.parametrize("adapter", GENERATORS)
def test_a_failed_poll_does_not_abandon_the_job(call, providers, adapter):
    providers.poll_troubles[:] = "not_found", "gateway_timeout"
    assert call(adapter, "generator").is_ok and len(providers.paid) == 1


def test_a_misconfigured_call_is_not_retried(call, providers):
    with pytest.raises(UsageError, match="check `model`"):
        call("openai", "reasoner", "not_found")
    state, _ = call("openai", "reasoner", "out_of_tokens")
    assert "ran out of tokens" in state.message and len(providers.paid) == 2
    assert error_from_status(400, "Invalid value for 'moderation'").code == "bad_request"


LOW_CREDIT = Refusal(400, "invalid_request_error", "Your credit balance is too low to access it.")
DISABLED = Refusal(400, "invalid_request_error", "This organization has been disabled.")
OVERDUE = "The request failed because your account has an overdue balance."


@pytest.mark.parametrize(
    ("adapter", "stage", "trouble"),
    [
        ("anthropic", "reasoner", LOW_CREDIT),
        ("anthropic", "reasoner", DISABLED),
        ("anthropic", "reasoner", Refusal(400, "error", "You have reached your API usage limits.")),
        ("openai", "editor", Refusal(400, "billing_hard_limit_reached", "The limit is reached.")),
        ("openai", "reasoner", Refusal(429, "insufficient_quota", "You exceeded your quota.")),
        (
            "openai",
            "reasoner",
            Refusal(403, "error", "Suspended for violating our usage policies."),
        ),
        ("openai", "generator", FailedJob("credit_balance_exhausted", "No.")),
        ("dashscope", "editor", Refusal(400, "Arrearage", "Access denied.")),
        ("dashscope", "editor", Refusal(200, "Arrearage", "Access denied.")),
        ("ark", "generator", Refusal(403, "AccountOverdueError", OVERDUE)),
        ("ark", "generator", FailedJob("AccountOverdueError", OVERDUE)),
        ("google", "reasoner", Finish("PUP_LIMITED_DISABLED")),
        ("google", "editor", Refusal(400, "FAILED_PRECONDITION", "Not free in your country.")),
        ("google", "generator", FailedJob(7, "No.")),
    ],
)
def test_an_empty_or_suspended_account_stops_the_run(call, providers, adapter, stage, trouble):
    with pytest.raises(ModelError, match=r"m: the provider refuses the account.*goes on from here"):
        call(adapter, stage, trouble)
    assert len(providers.paid) == 1
    assert call(adapter, stage).is_ok and len(providers.paid) == 2


def test_a_job_outlasts_an_empty_account(call, providers):
    providers.poll_troubles[:] = [Refusal(403, "AccountOverdueError", OVERDUE)]
    with pytest.raises(ModelError, match="refuses the account"):
        call("ark", "generator")
    assert call("ark", "generator").is_ok and len(providers.paid) == 1


@pytest.mark.parametrize(
    ("adapter", "trouble", "fix"),
    [
        ("google", FailedJob(3, "Unsupported output video duration 7 seconds"), "duration_seconds"),
        ("google", FailedJob(3, "Invalid aspect ratio: 4:3"), "size"),
        (
            "ark",
            Refusal(400, "InvalidParameter", "the parameter duration is not valid"),
            "duration",
        ),
        ("openai", Refusal(400, "invalid_value", "Supported values are 720x1280"), "size"),
    ],
)
def test_an_unsupported_option_stops_the_run(call, providers, adapter, trouble, fix):
    with pytest.raises(UsageError, match=f"does not offer what is asked.*`{fix}`"):
        call(adapter, "generator", trouble)
    assert len(providers.paid) == 1


def test_a_rate_limit_is_neither_an_empty_account_nor_a_failed_job(call, providers):
    quota = "You exceeded your current quota, please check your plan and billing details."
    assert call("google", "reasoner", Refusal(429, "RESOURCE_EXHAUSTED", quota)).is_ok
    with pytest.raises(ModelError, match="is rate limited"):
        call("google", "generator", *[FailedJob(8, "Quota exceeded.")] * 3)
    assert call("google", "generator").is_ok and len(providers.paid) == 6


@pytest.mark.parametrize(
    ("adapter", "stage", "trouble"),
    [
        *(
            ("google", stage, Finish(reason))
            for stage in ("reasoner", "editor")
            for reason in ("SPII", "MODEL_ARMOR", "ESCALATION", "LANGUAGE", "IMAGE_SAFETY")
        ),
        ("google", "reasoner", Finish("SAFETY", "The car in the")),
        ("google", "generator", FailedJob(3, "The image violates Vertex AI's usage guidelines.")),
        ("google", "generator", Refusal(400, "INVALID_ARGUMENT", "Against our usage guidelines.")),
        ("openai", "reasoner", Finish("content_filter", "The car in the")),
        ("openai", "reasoner", Refusal(400, "invalid_prompt", "It may violate our usage policy.")),
        ("ark", "editor", Refusal(400, "InputTextRiskDetection", "No.")),
        ("dashscope", "editor", Refusal(200, "DataInspectionFailed", "No.")),
    ],
)
def test_a_policy_block_in_any_wording_is_not_retried(call, providers, adapter, stage, trouble):
    state, _ = call(adapter, stage, *[trouble] * 3)
    assert (state.error_code, len(providers.paid)) == ("policy_block", 1)


@pytest.mark.parametrize(("adapter", "stage"), HOSTED)
def test_no_sdk_sends_a_request_again_by_itself(call, providers, adapter, stage):
    with pytest.raises(ModelError, match="is unreachable"):
        call(adapter, stage, "dropped", retries=0)
    assert len(providers.paid) == 1 and "session" not in str(providers.paid[0])


def test_keys_and_options(call, providers, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    call("openai", "reasoner", key_env=None, options={"temperature": 0})
    assert providers.keys == {"none"} and providers.paid[0]["temperature"] == 0
    with pytest.raises(UsageError, match="set the environment variable NO_SUCH_KEY"):
        call("openai", "reasoner", key_env="NO_SUCH_KEY")
    with pytest.raises(UsageError, match=r"temprature.*check `options`"):
        call("openai", "reasoner", options={"temprature": 0})


def command(folder, stage, code, *arguments, prompt="Go on.", **fields):
    words = [sys.executable, "-c", f"import json, shutil, subprocess, sys; {code}", *arguments]
    model = Model(adapter="command", name="mine", command=words, pause=0.001, retries=1, **fields)
    return called(folder, model, stage, prompt)


def test_a_command_gets_its_request_and_no_shell_does(tmp_path):
    prompt = "$(touch hacked); {output} 'x"
    _, path = command(
        tmp_path, "reasoner", "print(sys.argv[1:], end='')", "{prompt}", "s={seed}", prompt=prompt
    )
    assert path.read_text() == str([prompt, "s=7"]) and not (tmp_path / "hacked").exists()
    copy = "r = json.load(open(sys.argv[1])); shutil.copy(r['images'][0], r['output'])"
    assert command(tmp_path, "generator", copy, "{request}").path.read_bytes() == PNG


def test_a_command_that_fails_or_hangs(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", KEY)
    state, _ = command(tmp_path, "editor", f"sys.exit('no room for ' + {KEY!r})")
    assert (state.error_code, state.retries) == ("no_media", 1) and state.message.endswith(
        "[SOME_TOKEN]"
    )
    child = "p = subprocess.Popen(['sleep', '60']); open('pid', 'w').write(str(p.pid)); p.wait()"
    assert command(tmp_path, "editor", child, timeout=1).state.error_code == "timeout"
    pid = int((tmp_path / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    with pytest.raises(UsageError, match="no-such-program cannot be run"):
        called(tmp_path, Model(adapter="command", name="a", command=["no-such-program"]), "editor")
