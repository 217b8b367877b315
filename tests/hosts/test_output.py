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


def test_keys_that_are_data_and_words_under_a_tags_name_are_shown_and_rewritten():
    output = Output([], {"ann@a.example": {"status": "pin 1"}, "bob@a.example": {"type": "image", "alt": "pin 2"}})
    rewritten(output, content=[text_block("*")] * 4)
    assert output.structured == {"*": {"status": "*"}, "* 1": {"type": "image", "alt": "*"}}


def test_an_image_that_is_taken_out_of_the_content_leaves_the_structure_too():
    image = {"type": "image", "mimeType": "image/png", "data": "AAAA"}
    output = Output([image], {"content": [image]})
    assert rewritten(output, content=[text_block("no images")]).structured == {"content": [image | {"data": ""}]}
