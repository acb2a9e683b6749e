"""Flows inside Hugging Face models, `evaluate`, and the example for several ranks."""

import copy
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import vortex_mlir as vx
from vortex_mlir.__main__ import _build_flows, main

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from vortex_mlir._models import find_cache_name  # noqa: E402

ROOT = Path(__file__).resolve().parents[2]
QUEST = "gqa_quest_sparse_attention"


def make_model(family="Llama", device="cpu", **options):
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(
        vocab_size=97,
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=2,
        head_dim=16,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.3,
        pad_token_id=0,
        bos_token_id=None,
        eos_token_id=None,
        **options,
    )
    return transformers.AutoModelForCausalLM.from_config(config).to(device).eval()


def generate(model, ids, **options):
    output = model.generate(
        ids,
        attention_mask=(ids != 0).long(),
        max_new_tokens=6,
        output_logits=True,
        return_dict_in_generate=True,
        **options,
    )
    return output, torch.stack(output.logits, 1)


def make_prompts(device):
    ids = torch.randint(1, 97, (2, 46), generator=torch.Generator().manual_seed(1))
    ids[1, :13] = 0
    return ids.to(device)


def assert_same(got, want):
    torch.testing.assert_close(got, want, atol=2e-3, rtol=0)


@pytest.mark.parametrize("family", ["Llama", "Qwen3"])
def test_a_budget_that_covers_the_prompt_changes_nothing(family, device):
    model, ids = make_model(family, device), make_prompts(device)

    def converse():
        output, first = generate(model, ids)
        longer = torch.cat([output.sequences, ids[:, -5:]], 1)
        return torch.cat(
            [first, generate(model, longer, past_key_values=output.past_key_values)[1]]
        )

    want = converse()
    with vx.huggingface.use_flow(model, QUEST, page_size=4, topk_val=20):
        assert_same(converse(), want)
    assert model.config._attn_implementation == "sdpa"


def test_a_small_budget_changes_decoding_alone_and_ignores_padding(device):
    model, ids = make_model(device=device), make_prompts(device)
    dense = generate(model, ids)[1]
    runs = []
    for dense_layers in [0, -1], [0], []:
        vx.huggingface.use_flow(model, QUEST, page_size=4, topk_val=2, dense_layers=dense_layers)
        runs.append(generate(model, ids)[1])
        assert_same(runs[-1][:, 0], dense[:, 0])
    assert_same(runs[0], dense)
    assert (runs[1] - dense)[:, 1].abs().max() > 0.1
    assert (runs[2] - runs[1])[:, 1].abs().max() > 0.1
    assert_same(generate(model, ids[1:, 13:])[1], runs[2][1:])


@pytest.mark.parametrize("chunk", [1, 15])
def test_every_chunk_of_a_prompt_is_dense(chunk):
    model, ids = make_model(), make_prompts("cpu")
    with vx.huggingface.use_flow(model, QUEST, page_size=4, topk_val=1):
        assert_same(generate(model, ids, prefill_chunk_size=chunk)[1], generate(model, ids)[1])
    assert "_prefill" not in vars(model)


def test_what_is_not_supported_is_refused_by_name():
    with pytest.raises(NotImplementedError, match="sliding window"):
        vx.huggingface.use_flow(make_model("Mistral", sliding_window=8), QUEST)
    model, ids = make_model(), make_prompts("cpu")
    vx.huggingface.use_flow(model, QUEST, page_size=4, topk_val=2)
    with pytest.raises(NotImplementedError, match="beam search"):
        generate(model, ids, num_beams=2)
    with pytest.raises(NotImplementedError, match="StaticCache"):
        generate(model, ids, cache_implementation="static")


def test_a_model_that_works_on_cached_keys_is_refused():
    model = make_model("DiffLlama")
    vx.huggingface.use_flow(model, QUEST, page_size=4, topk_val=2)
    with pytest.raises(NotImplementedError, match="between the cache and attention"):
        generate(model, make_prompts("cpu"))


def test_a_cache_serves_only_the_flow_and_the_mask_that_filled_it():
    model, ids = make_model(), make_prompts("cpu")
    with vx.huggingface.use_flow(model, QUEST, page_size=4, topk_val=2):
        cache = model(ids[:, :-1]).past_key_values
        with pytest.raises(NotImplementedError, match="attention_mask cannot change"):
            model(ids[:, -1:], attention_mask=ids != 0, past_key_values=cache)
        copied = model(ids[:, -1:], past_key_values=copy.deepcopy(cache)).logits
        assert_same(model(ids[:, -1:], past_key_values=cache).logits, copied)
    with pytest.raises(ValueError, match="flow has been removed"):
        model(ids[:, -1:], past_key_values=cache)
    vx.huggingface.use_flow(model, QUEST, page_size=4, topk_val=20)
    with pytest.raises(ValueError, match="earlier call of use_flow"):
        model(ids[:, -1:], past_key_values=cache)


def test_a_cache_that_escapes_the_flow_is_refused():
    model, ids = make_model(), make_prompts("cpu")[:1]
    cache, name = model(ids).past_key_values, find_cache_name(model)
    vx.huggingface.use_flow(model, QUEST, page_size=4, topk_val=2)
    with pytest.raises(NotImplementedError, match="would attend densely"):
        model.get_decoder().forward(ids[:, :1], **{name: cache})


def test_another_process_goes_on_with_a_saved_model_and_cache(tmp_path):
    model, ids = make_model(), make_prompts("cpu")[:1]
    vx.huggingface.use_flow(model, QUEST, page_size=4, topk_val=2)
    output, name = generate(model, ids)[0], find_cache_name(model)
    step = {"input_ids": output.sequences[:, -1:], name: output[name]}
    torch.save((model, step, model(**copy.deepcopy(step)).logits), tmp_path / "saved.pt")
    script = (
        "import torch\n"
        "model, step, want = torch.load('saved.pt', weights_only=False)\n"
        "torch.testing.assert_close(model(**step).logits, want)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_decoding_with_another_attention_is_refused():
    model = make_model()
    with vx.huggingface.use_flow(model, QUEST):
        model.set_attn_implementation("eager")
        with pytest.raises(ValueError, match="was set to 'eager' after use_flow"):
            generate(model, make_prompts("cpu"))
    assert model.config._attn_implementation == "eager"


def test_autocast(device):
    model, ids = make_model(device=device), make_prompts(device)
    with torch.autocast(device, torch.float16):
        want = generate(model, ids)[1]
        vx.huggingface.use_flow(model, QUEST, page_size=4, topk_val=20)
        assert (generate(model, ids)[1] - want)[:, :2].norm() < 1e-2 * want[:, :2].norm()


def test_evaluate_measures_what_decoding_does(device):
    model, ids = make_model(device=device), make_prompts(device)[:1]
    results = vx.evaluate.evaluate(model, ids, [QUEST], [2, 20], steps=6, page_size=4)
    dense, quest, whole, recent, _, best, _ = results
    assert dense.step_seconds > 0
    assert (whole.weight_kept, whole.agreement) == (pytest.approx(1), 1)
    assert max(quest.weight_kept, recent.weight_kept) < best.weight_kept < 1

    with torch.no_grad():
        want = model(ids).logits[0, 40:].log_softmax(-1)
        vx.huggingface.use_flow(model, QUEST, page_size=4, topk_val=2)
        cache = model(ids[:, :40]).past_key_values
        steps = [model(ids[:, i : i + 1], past_key_values=cache).logits[0] for i in range(40, 46)]
    divergence = (want.exp() * (want - torch.cat(steps).log_softmax(-1))).sum(-1).mean()
    assert quest.divergence == pytest.approx(float(divergence), rel=1e-3)
    # The flow that the model now has takes no part.
    last = vx.evaluate.evaluate(model, ids, [QUEST], [20], steps=1, page_size=4, baselines=False)
    assert last[1].divergence == pytest.approx(0, abs=1e-5)


def test_a_row_of_evaluate_does_not_depend_on_the_other_budgets():
    class Half(vx.flow.algorithms.BlockSparseAttention):
        def forward_indexer(self, q, o, cache, ctx):
            x, top = q.dot(cache["centroids"]).max(1), vx.indexer.TopK(ctx.topk_val // 2)
            vx.indexer.Union()(top(x, ctx=ctx), top(x.index("position"), ctx=ctx), o, ctx=ctx)

    given = make_model(), make_prompts("cpu")[0], {"half": Half()}
    alone, among_others = (
        vx.evaluate.evaluate(*given, budgets, steps=4, page_size=4, baselines=False)[1]
        for budgets in ([2], [2, 8])
    )
    assert alone.weight_kept == among_others.weight_kept


def test_the_best_pages_do_not_depend_on_k_scale():
    given = make_model(), make_prompts("cpu")[0], [], [2]
    plain, scaled = (
        vx.evaluate.evaluate(*given, steps=8, page_size=4, k_scale=scale)[-1] for scale in (1, 64)
    )
    assert scaled.weight_kept == pytest.approx(plain.weight_kept)


def test_a_real_model_generates_the_same_tokens(real_model, device):
    tokenizer = transformers.AutoTokenizer.from_pretrained(real_model, padding_side="left")
    model = transformers.AutoModelForCausalLM.from_pretrained(real_model, dtype="float32").to(
        device
    )
    text = (ROOT / "LICENSE").read_text()
    inputs = tokenizer([text[600:1000], "The moon is"], padding=True, return_tensors="pt").to(
        device
    )
    want = model.generate(**inputs, max_new_tokens=18, do_sample=False)
    vx.huggingface.use_flow(model, QUEST, topk_val=16)
    assert model.generate(**inputs, max_new_tokens=18, do_sample=False).tolist() == want.tolist()
    vx.huggingface.use_flow(model, QUEST, topk_val=0, reserved_bos=0)
    assert model.generate(**inputs, max_new_tokens=18, do_sample=False).tolist() != want.tolist()


def test_the_evaluate_command(real_model, tmp_path, capsys):
    pytest.importorskip("matplotlib")
    flow, plot = f"{Path(__file__).parent}/flows/current.py:smoothed", tmp_path / "plot.png"
    command = ["evaluate", real_model, str(ROOT / "LICENSE"), flow, f"--plot={plot}"]
    assert main([*command, "--tokens=80", "--steps=2", "--budgets=1", "--no-baselines"]) == 0
    output = capsys.readouterr()
    assert "| smoothed " in output.out
    assert "100%" in output.err
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert main([*command[:3], "nonesuch"]) == 1
    assert "no flow 'nonesuch'" in capsys.readouterr().err


def test_the_command_tells_flows_of_one_name_apart_and_checks_the_plot_first(capsys):
    pytest.importorskip("matplotlib")
    file, name = f"{Path(__file__).parent}/flows/first_generation.py", "block_sparse_attention"
    assert list(_build_flows([file, name, name])) == [f"{file}:{name}", "in_place", name]
    assert main(["evaluate", "unread", str(ROOT / "LICENSE"), QUEST, "--plot=plot.txt"]) == 1
    assert "--plot must end in" in capsys.readouterr().err


@pytest.mark.parametrize("mistake", ["max(q, q)", "np.maximum(q, q)"])
def test_the_command_names_the_line_of_any_mistake_in_a_flow(mistake, real_model, tmp_path, capsys):
    file = tmp_path / "flow.py"
    file.write_text(f"""import numpy as np, vortex_mlir as vx
@vx.flow.register("mistaken")
class Mistaken(vx.flow.vFlow):
    def create_cache(self, page_size, head_dim): return {{}}
    def forward_cache(self, cache, loc, ctx): pass
    def forward_indexer(self, q, o, cache, ctx): return {mistake}
""")
    assert main(["evaluate", real_model, str(ROOT / "LICENSE"), str(file)]) == 1
    assert f"error: {file}:6: " in capsys.readouterr().err


@pytest.mark.parametrize(
    "wrong",
    [
        {"model": "a name"},
        {"tokens": "a text"},
        {"flows": [vx.flow.build_vflow(QUEST)]},
        {"budgets": 4},
        {"steps": 2.5},
        {"dense_layers": 1},
        {"scale": 1.0},
        {"topk_val": 3},
    ],
)
def test_evaluate_names_a_wrong_argument(wrong):
    arguments = {"model": make_model(), "tokens": list(range(80)), "flows": [QUEST]}
    with pytest.raises(TypeError, match=f"'{next(iter(wrong))}'"):
        vx.evaluate.evaluate(**arguments | wrong)


def test_use_flow_refuses_what_the_model_decides():
    with pytest.raises(TypeError, match="'dtype' cannot be given"):
        vx.huggingface.use_flow(make_model(), QUEST, dtype="float16")


def test_two_ranks_give_the_result_of_one(tmp_path):
    for ranks in 1, 2:
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        command = [
            *(sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"),
            *("--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}"),
            *(ROOT / "examples/python/sharded_heads.py", f"--output={tmp_path}/{ranks}.pt"),
        ]
        loopback = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
        subprocess.run(command, env=os.environ | loopback, check=True, timeout=300)
    one, two = (torch.load(tmp_path / f"{ranks}.pt") for ranks in (1, 2))
    assert one.shape == (4, 2, 32, 64)
    torch.testing.assert_close(two, one, atol=1e-5, rtol=0)
