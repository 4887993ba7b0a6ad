/* Runs scripts in Lua 5.1, and converts values between Lua and RESP as Redis does. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/map.h"
#include "shared/base/text.h"
#include "shared/crypto/digest.h"
#include "tests/sim/checks.h"
#include "tests/sim/plants.h"
#include "tests/sim/redis.h"
#include "tests/sim/trace.h"

#define CALL_WORDS 48

struct script {
    struct digest name;
    int function; /* A reference in Lua's registry. */
};

static lua_State *lua;
static struct map by_source, by_name; /* A restart empties only the second. */

/* Pushes the reply at `at`, and gives where it ends. */
static const char *push_reply(const char *at)
{
    const char *next = strchr(at, '\r') + 2;
    long number = strtol(at + 1, NULL, 10);
    if (*at == ':') {
        lua_pushnumber(lua, (lua_Number)number);
    } else if (*at == '+') {
        lua_newtable(lua);
        lua_pushlstring(lua, at + 1, (size_t)(next - at - 3));
        lua_setfield(lua, -2, "ok");
    } else if (number < 0) {
        lua_pushboolean(lua, false);
    } else if (*at == '$') {
        lua_pushlstring(lua, next, (size_t)number);
        next += number + 2;
    } else {
        lua_createtable(lua, (int)number, 0);
        for (int i = 1; i <= number; i++) {
            next = push_reply(next);
            lua_rawseti(lua, -2, i);
        }
    }
    return next;
}

static int call(lua_State *state)
{
    static struct buffer reply;
    struct slice words[CALL_WORDS];
    int count = lua_gettop(state);
    if (count == 0 || count > CALL_WORDS)
        fail("a script calls Redis with %d words", count);
    for (int i = 0; i < count; i++) {
        if (lua_type(state, i + 1) == LUA_TNUMBER) {
            AUTO_FREE char *text = string_format("%.17g", lua_tonumber(state, i + 1));
            lua_pushstring(state, text);
            lua_replace(state, i + 1);
        }
        if (!(words[i].data = lua_tolstring(state, i + 1, &words[i].size)))
            fail("a script gives Redis a %s as word %d", luaL_typename(state, i + 1), i + 1);
    }
    buffer_truncate(&reply, 0);
    redis_execute((struct redis_command){ words, (size_t)count }, &reply);
    push_reply(reply.data);
    return 1;
}

/* Pops the value on top of the stack. */
static void add_value(struct buffer *out)
{
    struct slice text = { 0 };
    if (lua_type(lua, -1) == LUA_TNUMBER) {
        resp_add_number(out, ':', (int64_t)lua_tonumber(lua, -1));
    } else if (lua_istable(lua, -1)) {
        int count = 0;
        for (; lua_rawgeti(lua, -1, count + 1), !lua_isnil(lua, -1); count++)
            lua_pop(lua, 1);
        lua_pop(lua, 1);
        resp_add_number(out, '*', count);
        for (int i = 1; i <= count; i++) {
            lua_rawgeti(lua, -1, i);
            add_value(out);
        }
    } else if (lua_isboolean(lua, -1) && lua_toboolean(lua, -1)) {
        resp_add_number(out, ':', 1);
    } else {
        text.data = lua_tolstring(lua, -1, &text.size);
        resp_add_string(out, text);
    }
    lua_pop(lua, 1);
}

static void open_lua(void)
{
    /* No command of the model fails, so the two ways to call one are the same. */
    static const luaL_Reg functions[] = { { "call", call }, { "pcall", call }, { NULL, NULL } };
    lua = memory_checked(luaL_newstate());
    luaL_openlibs(lua);
    luaL_register(lua, "redis", functions);
    lua_pop(lua, 1);
}

static struct script *load(struct slice source)
{
    struct script *script = map_get(&by_source, source);
    if (!script) {
        if (!lua)
            open_lua();
        AUTO_FREE char *text = plant_in_script(source.data);
        if (luaL_loadstring(lua, text_after(text, "#!") ? strchr(text, '\n') : text) != 0)
            fail("a script does not compile: %s", lua_tostring(lua, -1));
        script = NEW(struct script);
        *script = (struct script){ digest_of(source), luaL_ref(lua, LUA_REGISTRYINDEX) };
        map_put(&by_source, source, script);
    }
    map_put(&by_name, slice_of(script->name.text), script);
    return script;
}

static void set_list(const char *name, const struct slice *words, size_t count)
{
    lua_createtable(lua, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        lua_pushlstring(lua, words[i].data, words[i].size);
        lua_rawseti(lua, -2, (int)i + 1);
    }
    lua_setglobal(lua, name);
}

static void run(const struct script *script, struct redis_command command, struct buffer *out)
{
    const struct slice *keys = command.words + 3;
    size_t key_count = strtoul(command.words[2].data, NULL, 10);
    set_list("KEYS", keys, key_count);
    set_list("ARGV", keys + key_count, command.count - 3 - key_count);
    for (size_t i = 0; i < key_count; i++)
        check_before_script(keys[i].data);

    lua_rawgeti(lua, LUA_REGISTRYINDEX, script->function);
    if (lua_pcall(lua, 0, 1, 0) != 0)
        fail("a script fails: %s", lua_tostring(lua, -1));
    add_value(out);

    for (size_t i = 0; i < key_count; i++)
        check_after_script(keys[i].data);
}

void scripts_load(struct redis_command command, struct buffer *out)
{
    resp_add_string(out, slice_of(load(command.words[2])->name.text));
}

void scripts_eval(struct redis_command command, struct buffer *out)
{
    run(load(command.words[1]), command, out);
}

void scripts_eval_sha(struct redis_command command, struct buffer *out)
{
    const struct script *script = map_get(&by_name, command.words[1]);
    if (script)
        run(script, command, out);
    else
        buffer_add_text(out, "-NOSCRIPT No matching script. Please use EVAL.\r\n");
}

void scripts_forget(void)
{
    map_done(&by_name);
}
