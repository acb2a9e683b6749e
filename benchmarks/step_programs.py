"""The Vortex functions of a sparse decode step, and of each of its parts."""

from dataclasses import dataclass

from paged_ir import Tiles
from workloads import FEW_REQUESTS, GROUP, HEAD_SIZE, PAGE_SIZE

#: The pages that each row keeps.
KEPT = {"serve": 128, "long": 256, "many": 32, "skew": 128} | dict.fromkeys(FEW_REQUESTS, 128)

#: For each formula, the summaries that it reads.
SUMMARIES = {"centroid": ["first"], "quest": ["first", "second"], "spread": ["first", "second"]}

#: For each part, its formula and its stages. The last stage gives the result.
PARTS = {
    "centroid-scores": ("centroid", ("scores",)),
    "quest-scores": ("quest", ("scores",)),
    "spread-scores": ("spread", ("scores",)),
    "topk": ("", ("topk",)),
    "centroid-select": ("centroid", ("scores", "topk")),
    "attention": ("", ("attention",)),
    "centroid-step": ("centroid", ("scores", "topk", "attention")),
    "quest-step": ("quest", ("scores", "topk", "attention")),
    "dense-attention": ("", ("attention",)),
}

_TYPES = {
    "table": f"!vortex.page_table<page_size = {PAGE_SIZE}>",
    "queries": Tiles("batched", GROUP, HEAD_SIZE),
    "query": Tiles("batched", 1, HEAD_SIZE, "f32"),
    "summary": Tiles("paged", 1, HEAD_SIZE),
    "tokens": Tiles("paged", PAGE_SIZE, HEAD_SIZE),
    "terms": Tiles("ragged", GROUP, HEAD_SIZE, "f32"),
    "heads": Tiles("ragged", GROUP, 1, "f32"),
    "scores": Tiles("ragged", 1, 1, "f32"),
}

_FORMULAS = {
    # The mean query against the page's mean key.
    "centroid": """
  %mean = vortex.reduce mean %q axis 1 over %kv : !queries, !table -> !query
  %scores = vortex.gemv %mean, %first over %kv {SCHEDULE} : !query, !summary, !table -> !scores""",
    # The best head's bound on the page's logits, from the envelope of its keys.
    "quest": """
  %terms = vortex.map %q, %first, %second over %kv
      : !queries, !summary, !summary, !table -> !terms {
  ^bb0(%query: f32, %high: f32, %low: f32):
    %up = arith.mulf %query, %high : f32
    %down = arith.mulf %query, %low : f32
    %term = arith.maximumf %up, %down : f32
    vortex.yield %term : f32
  }
  %bounds = vortex.reduce sum %terms axis 2 over %kv : !terms, !table -> !heads
  %scores = vortex.reduce max %bounds axis 1 over %kv {SCHEDULE} : !heads, !table -> !scores""",
    # A formula that nothing else in Vortex uses: each head's expected logit plus two standard
    # deviations, from the mean and the spread of the keys, squashed and averaged over the heads.
    "spread": """
  %logits = vortex.gemm %first, %q over %kv : !summary, !queries, !table -> !heads
  %terms = vortex.map %q, %second over %kv : !queries, !summary, !table -> !terms {
  ^bb0(%query: f32, %spread: f32):
    %term = arith.mulf %query, %spread : f32
    vortex.yield %term : f32
  }
  %deviations = vortex.reduce l2norm %terms axis 2 over %kv : !terms, !table -> !heads
  %hopes = vortex.map %logits, %deviations over %kv : !heads, !heads, !table -> !heads {
  ^bb0(%logit: f32, %deviation: f32):
    %two = arith.constant 2.0 : f32
    %scale = arith.constant 0.03125 : f32
    %bound = math.fma %two, %deviation, %logit : f32
    %scaled = arith.mulf %bound, %scale : f32
    %hope = math.tanh %scaled : f32
    vortex.yield %hope : f32
  }
  %scores = vortex.reduce mean %hopes axis 1 over %kv {SCHEDULE} : !heads, !table -> !scores""",
}


@dataclass(frozen=True)
class StepVariant:
    """A part to time, perhaps with a schedule for one of its stages."""

    part: str
    stage: str = ""
    schedule: str = ""

    @property
    def name(self) -> str:
        return f"vortex {self.part}" + (f" <{self.stage}: {self.schedule}>" if self.stage else "")

    @property
    def arguments(self) -> dict[str, str]:
        """The name and the type of each."""
        formula, stages = PARTS[self.part]
        arguments = {"kv": "table"} | ({"scores": "scores"} if stages == ("topk",) else {})
        if stages != ("topk",):
            arguments |= {"q": "queries"} | dict.fromkeys(SUMMARIES.get(formula, []), "summary")
        return arguments | ({"k": "tokens", "v": "tokens"} if "attention" in stages else {})

    def source(self, workload: str) -> str:
        formula, stages = PARTS[self.part]

        def attributes(stage: str, *others: str) -> str:
            schedule = [f"schedule = #vortex.schedule<{self.schedule}>"] * (stage == self.stage)
            return f"{{{', '.join([*others, *schedule])}}}"

        body, table = [], "kv"
        if formula:
            body.append(_FORMULAS[formula].replace("{SCHEDULE}", attributes("scores")))
        if "topk" in stages:
            table, fields = "topk", attributes("topk", f"k = {KEPT[workload]}")
            body.append(
                f"  %topk = vortex.topk %scores over %kv {fields} : !scores, !table -> !table"
            )
        if "attention" in stages:
            fields = attributes("attention")
            body.append(
                f"  %attention = vortex.attention %q, %k, %v over %{table} {fields}"
                " : !queries, !tokens, !tokens, !table -> !queries"
            )
        result = {"scores": "!scores", "topk": "!table", "attention": "!queries"}[stages[-1]]
        arguments = ", ".join(f"%{name}: !{type_}" for name, type_ in self.arguments.items())
        lines = [f"!{name} = {type_}" for name, type_ in _TYPES.items()]
        lines += [f"func.func @step({arguments}) -> {result} {{", *body]
        return "\n".join([*lines, f"  return %{stages[-1]} : {result}", "}\n"])
