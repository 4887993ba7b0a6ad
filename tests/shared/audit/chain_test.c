#include "shared/audit/chain.h"

#include "tests/support/test.h"

TEST(each_record_holds_the_digest_of_the_bytes_before_it)
{
    struct chain chain = { .id = { "c" } };
    AUTO_JSON struct json *empty = chain_describe(&chain);
    assert_json(empty, "{`chain`:`c`,`length`:0,`head`:null}");

    AUTO_JSON struct json *event = audit_event_new("finished", 1500);
    AUTO_FREE char *text = json_print(event, JSON_COMPACT);
    AUTO_BUFFER struct buffer first = chain_add(&chain, slice_of(text));
    ck_assert_str_eq(first.data,
                     "{\"schema\":\"runfleet.audit/1\",\"chain\":\"c\",\"seq\":0,\"prev\":null,"
                     "\"event\":\"finished\",\"time\":\"1970-01-01T00:00:01.500Z\"}");

    AUTO(key_free) struct key *key = key_generate();
    AUTO_BUFFER struct buffer second = chain_seal(&chain, key, 2000);
    struct digest prev = digest_of(buffer_slice(&first));
    AUTO_FREE char *link = string_format("\"seq\":1,\"prev\":\"%s\",\"event\":\"seal\"", prev.text);
    assert_contains(second.data, link);

    AUTO_JSON struct json *bookmark = chain_describe(&chain);
    struct digest head = digest_of(buffer_slice(&second));
    AUTO_FREE char *wanted = string_format("{`chain`:`c`,`length`:2,`head`:`%s`}", head.text);
    assert_json(bookmark, wanted);
}

TEST(every_chain_has_its_own_id)
{
    struct chain one = chain_new(), other = chain_new();
    ck_assert_str_ne(one.id.text, other.id.text);
}
