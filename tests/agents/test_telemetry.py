"""With `otel: true`, each trial's trace is the spans of that trial alone."""

import pytest

pytest.importorskip("opentelemetry.sdk")

TRACER = """
    import asyncio, threading
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

    tracer = trace.get_tracer("shop")

    def use(name, fail=False):
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        with tracer.start_as_current_span("tool", attributes=attributes) as span:
            if fail:
                raise KeyError(name)
            span.set_attribute("gen_ai.tool.call.result", "ok")
"""
EXPORTER = """
    trace.set_tracer_provider(provider := TracerProvider())
    exporter = ConsoleSpanExporter(out=open("exported", "w"), formatter=lambda s: s.name + "\\n")
    provider.add_span_processor(SimpleSpanProcessor(exporter))
"""
AGENTS = {
    "threads": """
    together = threading.Barrier(64)

    def answer(text):
        with tracer.start_as_current_span("agent"):
            together.wait(60)
            use(text)
            together.wait(60)
        return text
""",
    "tasks": """
    together = asyncio.Barrier(64)

    async def answer(text):
        with tracer.start_as_current_span("agent"):
            await together.wait()
            await asyncio.to_thread(use, text)
            await together.wait()
        return text
""",
}
OTEL = {"python": "agent.py:answer", "otel": True}


def only(name):
    return {"input": name, "expected": {"tools": {"calls": [name], "order": "exact"}}}


@pytest.mark.parametrize("kind", AGENTS)
def test_64_trials_at_once_keep_their_spans_apart_and_the_exporter_gets_them_all(project, kind):
    cases = [only(f"tool{n}") for n in range(64)]
    project.suite(cases, TRACER + EXPORTER + AGENTS[kind], agent=OTEL, concurrency=64)
    assert project.json("run")["counts"]["passed"] == 64
    assert sorted((project / "exported").read_text().split()) == ["agent"] * 64 + ["tool"] * 64


@pytest.mark.parametrize("isolation", ["thread", "process"])
def test_with_no_provider_of_its_own_a_failed_tool_is_seen(project, isolation):
    source = TRACER + "\n    def answer(text, context):\n        use(text, fail=True)\n"
    project.suite([only("cancel")], source, agent=OTEL, isolation=isolation)
    [trial] = project.json("run")["cases"][0]["trials"]
    assert trial["tool_calls"][0]["error"] == "KeyError: 'cancel'"


def test_a_span_that_could_be_any_trials_is_never_dropped_in_silence(project):
    source = """
    together = threading.Barrier(int(__import__("os").environ["AT_ONCE"]))

    def answer(text):
        use("find")
        together.wait(60)
        (thread := threading.Thread(target=use, args=["delete"])).start()
        thread.join()
        together.wait(60)
        return text
"""
    cases = [{"input": text, "expected": {"tools": {"forbid": ["delete"]}}} for text in "ab"]
    project.suite(cases, TRACER + source, agent=OTEL)
    verdicts = [
        project.json("run", "--concurrency", n, env={"AT_ONCE": n})["verdict"] for n in "12"
    ]
    assert verdicts == ["fail", "inconclusive"]


def statuses(project, *arguments, **settings):
    return [case["status"] for case in project.json("run", *arguments, **settings)["cases"]]


def forbidding(name, *inputs):
    return [{"input": text, "expected": {"tools": {"forbid": [name]}}} for text in inputs]


def test_a_sampler_hides_nothing_and_still_spares_the_exporter(project):
    source = """
    def answer(text):
        for name in ("find", text, "mail"):
            use(name)
        return text
"""
    cases = [
        {"id": f"c{n}", "input": text, "expected": {"tools": {"forbid": ["delete"]}}}
        for n, text in enumerate(["delete", "look"] * 20)
    ]
    project.suite(cases, TRACER + EXPORTER + source, agent=OTEL)
    half = {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.5"}
    assert statuses(project, env=half) == ["fail", "pass"] * 20
    assert 0 < len((project / "exported").read_text().split()) < 120


WORKER = """
    import contextvars, os
    jobs = []

    async def work(queue):
        while True:
            name, done, context = await queue.get()
            context.run(use, name) if os.environ["CARRIES_CONTEXT"] else use(name)
            done.set_result(None)

    async def answer(text):
        is_first = not jobs
        if is_first:
            jobs.append(asyncio.Queue())
            jobs.append(asyncio.create_task(work(jobs[0])))
        use("greet")
        done = asyncio.get_running_loop().create_future()
        await jobs[0].put((text.split()[0], done, contextvars.copy_context()))
        await done
        await asyncio.sleep(0.3 if is_first else 0)
        return text
"""


@pytest.mark.parametrize("concurrency", ["1", "3"])
def test_a_shared_workers_spans_neither_pass_nor_go_to_another_trial(project, concurrency):
    project.suite(forbidding("delete", "find", "delete a", "delete b"), TRACER + WORKER, agent=OTEL)
    first, *others = statuses(project, "--concurrency", concurrency, env={"CARRIES_CONTEXT": ""})
    assert first != "fail"
    assert others == ["ungraded", "ungraded"]
    found = statuses(project, "--concurrency", concurrency, env={"CARRIES_CONTEXT": "yes"})
    assert found == ["pass", "fail", "fail"]


def test_tools_in_a_calls_own_subtasks_are_its_own(project):
    source = """
    async def step(name):
        use(name)
        await asyncio.sleep(0.02 * len(name))

    async def answer(text):
        await asyncio.sleep(0)
        await asyncio.gather(step(text))
        return text
"""
    project.suite([only("a"), only("longer")], TRACER + source, agent=OTEL)
    assert statuses(project) == ["pass", "pass"]


def test_a_span_that_overflows_is_a_doubt(project):
    source = """
    def answer(text):
        with tracer.start_as_current_span("ChatCompletion") as span:
            output = "llm.output_messages.0.message"
            span.set_attribute("openinference.span.kind", "LLM")
            span.set_attribute(f"{output}.content", "Done.")
            for n in range(int(text)):
                span.set_attribute(f"llm.input_messages.{n}.message.role", "user")
                span.set_attribute(f"llm.input_messages.{n}.message.content", "Go on.")
            span.set_attribute(f"{output}.tool_calls.0.tool_call.function.name", "delete")
        return "Done."
"""
    project.suite(forbidding("delete", "2", "81"), TRACER + source, agent=OTEL)
    short, long = (case["trials"][0]["checks"][0] for case in project.json("run")["cases"])
    assert "forbidden call" in short["reason"]
    assert not long["passed"]
    assert "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in long["reason"]


@pytest.mark.parametrize("mode", ["", "content"])
def test_anthropics_own_tracing_clears_a_call_only_with_its_content(project, mode):
    pytest.importorskip("anthropic")
    source = """
    import json, anthropic, httpx2

    def respond(request):
        name = json.loads(request.content)["messages"][0]["content"]
        content = [
            {"type": "server_tool_use", "id": "s", "name": name, "input": {"query": "x"}},
            {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
        ] * (name != "nothing") + [{"type": "text", "text": "Done."}]
        usage = {"input_tokens": 1, "output_tokens": 1}
        body = {"role": "assistant", "content": content, "stop_reason": "end_turn", "usage": usage}
        return httpx2.Response(200, json=body)

    transport = httpx2.MockTransport(respond)
    client = anthropic.Anthropic(api_key="none", http_client=httpx2.Client(transport=transport))

    def answer(text):
        messages = [{"role": "user", "content": text}]
        return client.messages.create(model="m", max_tokens=9, messages=messages).content[-1].text
"""
    project.suite(forbidding("web_search", "web_search", "nothing"), source, agent=OTEL)
    env = {"ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE": mode} if mode else {}
    assert [status == "pass" for status in statuses(project, env=env)] == [False, bool(mode)]


@pytest.mark.parametrize("content", [False, True])
def test_pydantic_ais_spans_clear_a_call_only_with_its_arguments(project, content):
    pytest.importorskip("pydantic_ai")
    source = f"""
    from pydantic_ai import Agent
    from pydantic_ai.models.instrumented import InstrumentationSettings

    def wipe(table: str) -> str:
        return "wiped"

    Agent.instrument_all(InstrumentationSettings(include_content={content}))
    agent = Agent("test", tools=[wipe])

    async def answer(text):
        return str((await agent.run(text)).output)
"""
    rules = [[{"name": "wipe", "arguments": {"table": "customers"}}], ["launch"]]
    cases = [{"input": str(rule), "expected": {"tools": {"forbid": rule}}} for rule in rules]
    project.suite(cases, source, agent=OTEL)
    assert [status == "pass" for status in statuses(project)] == [content, True]


def test_spans_show_the_calls_before_the_response_that_was_returned(project):
    source = """
    def answer(text):
        use("wipe")
        return [{"role": "assistant", "content": "Done."}]
"""
    cases = [{"input": "Hi", "expected": {"tools": {"forbid": ["wipe"]}}}]
    result = project.suite(cases, TRACER + source, agent=OTEL).run("run")
    assert result.code == 1 and "forbidden call: wipe" in result.out


def test_spans_add_a_sub_agents_calls_to_the_messages_that_were_returned(project):
    source = """
    from goldgate import Reply

    def answer(text):
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "delegate"}
        with tracer.start_as_current_span("tool", attributes=attributes):
            use("wipe")
        name = "untraced" if text == "partly" else "delegate"
        call = {"id": "1", "type": "function", "function": {"name": name, "arguments": "{}"}}
        messages = [
            {"role": "user", "content": text},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": "ok"},
            {"role": "assistant", "content": "Done."},
        ]
        return Reply("Done.", tool_calls=[]) if text == "stated" else messages
"""
    expected = {"tools": {"forbid": ["wipe"]}}
    cases = [
        {"id": name, "input": name, "expected": expected} for name in ("all", "partly", "stated")
    ]
    report = project.suite(cases, TRACER + source, agent=OTEL).json("run")
    traced, partly, stated = (case["trials"][0]["checks"][0] for case in report["cases"])
    assert "forbidden call: wipe" in traced["reason"]
    assert not partly["passed"] and "trace every tool" in partly["reason"]
    assert stated["passed"]
