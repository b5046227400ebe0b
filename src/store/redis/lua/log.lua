-- Loads and saves the states that keep a log. One is a string: a header, then six bytes for each of `state.entries`.
-- A long log is read in pages as the algorithm asks, and patched in place, so its length costs a request nothing.

local call, pack, unpack_bytes, format, type = redis.call, struct.pack, struct.unpack, string.format, type
local HEADER_LAYOUT, HEADER, WIDTH, PAGE = '>I6I6I4I4I6', 26, 6, 128
local FIRST_PAGE_END = '793' -- HEADER + PAGE * WIDTH - 1

-- One table holds the header and stands for the entries. What the algorithm writes stays in it, for `save` to find.
local on_demand = {
  __index = function(state, index)
    if index <= PAGE then return (unpack_bytes('>I6', state.first_page, HEADER + (index - 1) * WIDTH + 1)) end
    local place = (index - 1) % PAGE
    local start = HEADER + (index - 1 - place) * WIDTH
    local page = rawget(state, -start)
    if not page then
      page = call('GETRANGE', state.key, format('%d', start), format('%d', start + PAGE * WIDTH - 1))
      rawset(state, -start, page)
    end
    return (unpack_bytes('>I6', page, place * WIDTH + 1))
  end,
  __newindex = function(state, index, number)
    state.has_patches = true
    rawset(state, index, number)
  end,
}

local function load(key)
  local at, used, first, size, banned_until = 0, 0, 0, 0, 0
  local value = redis.pcall('GETRANGE', key, '0', FIRST_PAGE_END)
  if #value >= HEADER then
    at, used, first, size, banned_until = unpack_bytes(HEADER_LAYOUT, value)
    local is_sound = at < 2 ^ 43 and banned_until < 2 ^ 43 and first <= size and first % 2 == 0 and size % 2 == 0
    if not is_sound or (size <= PAGE and #value or call('STRLEN', key)) < HEADER + size * WIDTH then
      at, used, first, size, banned_until = 0, 0, 0, 0, 0
    end
  end
  return setmetatable({
    at = at, used = used, extra = first, bannedUntil = banned_until, size = size,
    key = key, stored = size, first_page = size > 0 and value or '', has_patches = false,
    [size + 1] = 0, [size + 2] = 0, -- Room for the entry that most requests add.
  }, on_demand)
end

local function save(key, state, ttl)
  local first, size = state.extra, state.size
  local stored = state.stored < size and state.stored or size
  local unchanged = stored > first and stored or first
  local added = ''
  for index = unchanged + 1, size, 2 do added = added .. pack('>I6I6', state[index], state[index + 1]) end

  -- Written afresh when it is short or half of it is out of view, so that the copying costs each request a constant.
  local dropped = 0
  if stored <= PAGE or first * 2 >= size then
    local from, to, kept = HEADER + first * WIDTH, HEADER + stored * WIDTH, ''
    if stored <= PAGE then
      kept = string.sub(state.first_page, from + 1, to)
    elseif from < to then
      kept = call('GETRANGE', key, format('%d', from), format('%d', to - 1))
    end
    dropped = first
    call('SET', key, pack(HEADER_LAYOUT, state.at, state.used, 0, size - first, state.bannedUntil) .. kept .. added, 'PX', ttl)
  else
    call('SETRANGE', key, '0', pack(HEADER_LAYOUT, state.at, state.used, first, size, state.bannedUntil))
    call('SETRANGE', key, format('%d', HEADER + unchanged * WIDTH), added)
    call('PEXPIRE', key, ttl)
  end
  if not state.has_patches then return end
  for index, number in next, state do
    if type(index) == 'number' and index > first and index <= stored then
      call('SETRANGE', key, format('%d', HEADER + (index - dropped - 1) * WIDTH), pack('>I6', number))
    end
  end
end

return { load = load, save = save }
