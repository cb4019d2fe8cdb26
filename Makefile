# Every target sets itself up, given Python 3.10 or later.
PYTHON ?= python3
BIN := .venv/bin
# Runs a command in a throwaway environment, for software that should not be in the development one.
RUN = $(BIN)/uv run -q --no-project --isolated --with-editable . --with pytest --with hypothesis
AGENT_MODELS := .build/model.gguf .build/granite.gguf
MODELS := $(AGENT_MODELS) .build/small.gguf

.PHONY: demo test conformance fuzz safety docs llama protocols faults templates agents frameworks sdks e2e node vllm bench bench-wrap bench-proxy bench-agent bench-pi ray wheel versions

demo: .venv/.core  ## Recover the calls from a real reply that llama-server left as text
	$(BIN)/toolcall-parse extract --json tests/recordings/leak.json --tools tests/recordings/tools.json --explain
	@echo
	$(BIN)/toolcall-parse extract --json tests/recordings/leak.json --tools tests/recordings/tools.json

test: .venv/.dev  ## Lint, check types, and run the tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest -q -n auto --dist worksteal

conformance: .venv/.conformance  ## Run the public canitoolcall suite
	$(BIN)/python scripts/conformance.py

fuzz: .venv/.fuzz  ## Run the properties at length, then the coverage-guided fuzzer
	HYPOTHESIS_PROFILE=long $(BIN)/pytest -q -n auto --dist worksteal tests/parser/test_properties.py
	$(BIN)/python scripts/fuzz.py -max_total_time=$(or $(FUZZ_SECONDS),600)

safety: .venv/.dev  ## Measure repair fidelity, false calls and the cost of hostile input
	$(BIN)/python bench/fidelity.py
	$(BIN)/python bench/false_calls.py
	$(BIN)/python bench/hostile.py

docs: .venv/.dev  ## Write the generated tables and the pictures
	$(BIN)/python -m scripts.format_table
	$(BIN)/python -m scripts.fault_table
	$(BIN)/python scripts/pictures.py

llama: .venv/.dev .build/llama $(MODELS) .build/node_modules  ## Run on a real llama-server (needs micromamba)
	$(BIN)/pytest -q -s integration/test_llama.py integration/test_node.py -k llama

protocols: .venv/.dev .build/llama .build/ollama $(MODELS)  ## Each protocol on real servers (needs micromamba)
	$(BIN)/pytest -q integration/test_protocols.py

faults: .venv/.dev .build/llama .build/ollama $(AGENT_MODELS)  ## Provoke real servers, plain and wrapped (needs micromamba)
	$(BIN)/pytest -q -s integration/test_faults.py

templates: .venv/.dev .build/llama .build/granite.gguf .build/templates  ## Render conversations under real chat templates (needs micromamba)
	$(BIN)/pytest -q -s integration/test_templates.py

AGENTS := @anthropic-ai/claude-code @openai/codex opencode-ai @qwen-code/qwen-code @earendil-works/pi-coding-agent \
	ai@6 @ai-sdk/openai-compatible@2 zod
# Runs a command with no network but loopback. It needs Linux, with `unshare` and `ip`.
ON_LOOPBACK = unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' --

agents: .venv/.dev .build/agents .build/llama .build/ollama .build/granite.gguf  ## Run the coding agents' recipes (needs micromamba)
	$(ON_LOOPBACK) $(BIN)/pytest -q integration/test_agents.py

FRAMEWORKS := pydantic-ai-slim[openai] openai-agents langchain langchain-openai litellm smolagents llama-index-core \
	llama-index-llms-openai-like mcp ollama
# These keep each of them from calling home.
OFFLINE := LITELLM_LOCAL_MODEL_COST_MAP=True LANGSMITH_TRACING=false OPENAI_AGENTS_DISABLE_TRACING=1 \
	HF_HUB_DISABLE_TELEMETRY=1 OTEL_SDK_DISABLED=true

frameworks: .venv/.dev .venv/.local  ## Run the framework recipes
	$(OFFLINE) $(RUN) $(addprefix --with ,$(FRAMEWORKS)) \
		pytest -q integration/test_frameworks.py integration/test_framework_objects.py
	$(OFFLINE) $(BIN)/pytest -q integration/test_transformers.py

sdks: .venv/.dev  ## Run the wrapper's tests on each major version of the OpenAI SDK
	for major in 1 2 3; do $(RUN) --with httpx --with "openai==$$major.*" pytest -q tests/wrap tests/normalize || exit; done

e2e: .venv/.dev .venv/.local  ## Run `check` on the smallest real model
	$(BIN)/pytest -q integration/test_local.py

node: .venv/.dev .build/node_modules  ## Call the proxy from npm's openai client
	$(BIN)/pytest -q integration/test_node.py -k replay

vllm: .venv-peers/.ready  ## Drive the plugin through vLLM's own parser classes, on a CPU
	.venv-peers/bin/pytest -q integration/test_vllm.py

bench: .venv-peers/.ready  ## Measure speed beside vLLM, SGLang and transformers
	.venv-peers/bin/python bench/speed.py docs/cost-per-chunk.png

bench-wrap: .venv/.dev  ## Measure what wrap adds to each SDK
	$(BIN)/python -m bench.wrap_cost

bench-proxy: .venv/.dev  ## Measure the proxy under load
	$(BIN)/python -m bench.proxy_load

bench-agent: .build/agent/.ready $(if $(findstring --base-url,$(FLAGS)),,.build/llama .build/ollama $(AGENT_MODELS) .build/smollm3-q4.gguf)  ## Count the tasks that an agent finishes
	.build/agent/bin/python -m bench.agent $(FLAGS)

bench-pi: .venv/.dev .build/agents .build/llama .build/smollm3.gguf  ## Count how often pi mends a file on a real model
	$(ON_LOOPBACK) $(BIN)/python -m bench.pi $(FLAGS)

ray: .venv/.dev  ## Run the Ray Data recipe
	RAY_ENABLE_UV_RUN_RUNTIME_ENV=0 RAY_USAGE_STATS_ENABLED=0 $(RUN) --with "ray[data]" pytest -q -s integration/test_ray.py

wheel: .venv/.dev  ## Try the built wheel in a new environment
	bash scripts/try_wheel.sh

versions: .venv/.dev  ## Run the tests on the oldest and the newest that is supported
	$(call test-on,3.10,lowest-direct)
	$(call test-on,3.13,highest)

define test-on
	$(BIN)/uv venv -q --clear --python $(1) .build/python$(1)
	$(BIN)/uv pip install -q --python .build/python$(1) --resolution $(2) -r pyproject.toml --extra test -e .
	.build/python$(1)/bin/pytest -q -n auto
endef

.venv-peers/.ready: bench/peers.txt | .venv/.dev
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -q torch==2.13.0
	.venv-peers/bin/pip install -q --no-deps vllm==0.35.0 xgrammar==0.2.9 sglang==1.0.1
	$(BIN)/uv pip install -q --python .venv-peers -e . -r bench/peers.txt
	@touch $@

# forge needs Python 3.12. Of bfcl-eval only the data is read.
.build/agent/.ready: | .venv/.dev
	$(BIN)/uv venv -q --clear --python 3.12 .build/agent
	$(BIN)/uv pip install -q --python .build/agent -e ".[test]" matplotlib forge-guardrails==0.10.0
	$(BIN)/uv pip install -q --python .build/agent --no-deps bfcl-eval==2026.3.23
	@touch $@

.build/node_modules:
	npm install --silent --prefix .build openai

# Of trl only the chat templates are read.
.build/templates: | .venv/.dev
	$(BIN)/uv pip install -q --python .venv --no-deps --target $@.part trl==1.20.0
	$(BIN)/uv tool run -q --from huggingface_hub hf download HuggingFaceTB/SmolLM3-3B chat_template.jinja --local-dir $@.part
	mv $@.part $@

.build/agents: | .build/node
	PATH="$(abspath .build/node/bin):$$PATH" npm install --silent --prefix $@ $(AGENTS)

.build/llama: PACKAGE := llama.cpp=*=cpu*
.build/ollama: PACKAGE := ollama=*=cpu*
.build/node: PACKAGE := nodejs=22
.build/llama .build/ollama .build/node:
	micromamba create -y -q -p $(abspath $@) -c conda-forge '$(PACKAGE)'

.build/model.gguf: SOURCE := HuggingFaceTB/SmolLM2-1.7B-Instruct
.build/small.gguf: SOURCE := HuggingFaceTB/SmolLM2-135M-Instruct
.build/granite.gguf: SOURCE := ibm-granite/granite-4.0-350m
.build/smollm3.gguf: SOURCE := HuggingFaceTB/SmolLM3-3B
$(MODELS) .build/smollm3.gguf: | .venv/.dev
	@mkdir -p .build
	$(RUN) --with gguf --with safetensors --with huggingface_hub \
		python scripts/to_gguf.py $(SOURCE) $@.part
	mv $@.part $@

.build/smollm3-q4.gguf: .build/smollm3.gguf | .build/llama
	.build/llama/bin/llama-quantize --allow-requantize $< $@.part Q4_0
	mv $@.part $@

.venv/.core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	@touch $@

.venv/.%: .venv/.core
	$(BIN)/pip install -q -e ".[$*]"
	@touch $@
