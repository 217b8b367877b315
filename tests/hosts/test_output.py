from bus_middleware.hosts.output import Output, text_block


def rewritten(output, **message):
    assert output.obey({"outcome": "allow", "result": {"message": message}})
    return output


def test_handlers_are_shown_each_structured_text_once():
    output = Output([text_block("a")], {"type": "text", "same": "a", "rows": ["b", "b", "", 3]})
    assert output.event({})["message"]["content"] == [text_block("a"), text_block("b")]


def test_a_rewrite_of_the_details_and_one_of_the_blocks_both_hold():
    output = Output([], {"pin": 1234, "name": "ann"})
    assert rewritten(output, content=[text_block("x")], details={"pin": 0, "name": "ann"}).structured == {
        "pin": 0,
        "name": "x",
    }


def test_a_block_added_to_the_content_changes_nothing_else():
    output = Output([text_block("a")], {"other": "b"})
    rewritten(output, content=[*output.blocks, text_block("footer")])
    assert (output.content, output.structured) == ([text_block("a"), text_block("footer")], {"other": "b"})


def test_when_the_content_is_replaced_no_text_that_left_it_stays_in_the_structure():
    output = Output([text_block("ann, a long secret, pin")], {"name": "ann", "key": "a long secret", "more": "pin"})
    assert rewritten(output, content=[text_block("ann, *")]).structured == {"name": "ann", "key": "ann, *", "more": ""}
