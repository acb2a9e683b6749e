"""Makes data.safetensors: one layer's queries, keys and values for a real prompt.

The model is SmolLM2-135M-Instruct, by Hugging Face (Apache-2.0):
https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct

The prompt is a generated logbook with one fact in it that the closing question asks for. This
script needs torch and transformers; the demo itself needs neither.
"""

import argparse
import json
import random
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PAGE_SIZE = 16

FACT = "The spare key to the boathouse is hidden under the purple watering can."
QUESTION = "Where is the spare key to the boathouse hidden?"
ANSWER_START = "The spare key to the boathouse is hidden under the"

WEATHER = ["Fog until noon", "A clear, cold dawn", "Rain from the west", "A flat calm", "Hail"]
SHIPS = ["A trawler", "The mail boat", "A coal barge", "A Danish schooner", "The pilot cutter"]
COURSES = ["passed northward", "anchored in the bay", "rounded the reef", "signalled for news"]
CHORES = [
    "We polished the lens",
    "I mended the nets",
    "We tarred the roof",
    "I wound the clockwork",
    "We carried oil up the stairs",
    "I dug the potato bed",
]
SUPPERS = ["herring and oatcakes", "mutton stew", "pea soup", "bread and cheese", "boiled crab"]


def write_logbook(days: int = 72, day_of_fact: int = 29) -> str:
    pick = random.Random(0).choice
    entries = ["The logbook of a lighthouse keeper."]
    for day in range(1, days + 1):
        entry = f"Day {day}. {pick(WEATHER)}. {pick(SHIPS)} {pick(COURSES)}. {pick(CHORES)}."
        ending = FACT if day == day_of_fact else f"Supper was {pick(SUPPERS)}."
        entries.append(f"{entry} {ending}")
    return "\n".join(entries)


def run_model(model: Any, tokens: list[int], layer: int) -> tuple[Any, Any, Any, int]:
    """Returns the last token's queries, all keys (both after RoPE) and values, and the next
    token."""
    seen = {}

    def record(attention: Any, _args: Any, inputs: dict[str, Any]) -> None:
        def heads(projection: Any) -> Any:
            flat = projection(inputs["hidden_states"])
            return flat.unflatten(-1, (-1, attention.head_dim)).transpose(1, 2)

        seen["q"], seen["k"] = apply_rotary_pos_emb(
            heads(attention.q_proj), heads(attention.k_proj), *inputs["position_embeddings"]
        )
        seen["v"] = heads(attention.v_proj)

    model.model.layers[layer].self_attn.register_forward_pre_hook(record, with_kwargs=True)
    with torch.no_grad():
        logits = model(torch.tensor([tokens]), logits_to_keep=1).logits
    return seen["q"][0, :, -1], seen["k"][0], seen["v"][0], int(logits[0, -1].argmax())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    # Most layers favour the latest pages. This one looks the fact up.
    parser.add_argument("--layer", type=int, default=21)
    parser.add_argument("-o", "--output", default=Path(__file__).with_name("data.safetensors"))
    options = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    chat = [{"role": "user", "content": f"{write_logbook()}\n\n{QUESTION}"}]
    prompt = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    tokens = tokenizer.encode(prompt + ANSWER_START, add_special_tokens=False)
    queries, keys, values, next_token = run_model(model, tokens, options.layer)

    kv_heads, _, head_size = keys.shape
    texts = [tokenizer.decode(tokens[t : t + PAGE_SIZE]) for t in range(0, len(tokens), PAGE_SIZE)]
    save_file(
        {
            "queries": queries.reshape(kv_heads, -1, head_size).bfloat16().contiguous(),
            "keys": keys.transpose(0, 1).bfloat16().contiguous(),
            "values": values.transpose(0, 1).bfloat16().contiguous(),
        },
        options.output,
        metadata={
            "model": MODEL,
            "layer": str(options.layer),
            "tokens": str(len(tokens)),
            "question": QUESTION,
            "answer_start": ANSWER_START,
            "next_token": tokenizer.decode([next_token]),
            "pages": json.dumps(texts),
        },
    )


if __name__ == "__main__":
    main()
