-- Loads and saves the states that keep a log. One is a string: a header, then six bytes for each of `state.entries`.
-- A long log is read in pages as the algorithm asks, and patched in place, so its length costs a request nothing.

local call, pack, unpack_bytes, format = redis.call, struct.pack, struct.unpack, string.format
local HEADER_LAYOUT, HEADER, WIDTH, PAGE = '>I6I6I4I4I6', 26, 6, 128
local FIRST_PAGE_END = '793' -- HEADER + PAGE * WIDTH - 1

-- What the algorithm writes stays in the `entries` table itself, which is how `save` knows what to patch.
local on_demand = {
  __index = function(entries, index)
    local number = math.floor((index - 1) / PAGE)
    local page, position = entries.first_page, (index - 1) % PAGE * WIDTH + 1
    if number == 0 then
      position = position + HEADER
    else
      page = rawget(entries, -number)
      if not page then
        local start = HEADER + number * PAGE * WIDTH
        page = call('GETRANGE', entries.key, format('%d', start), format('%d', start + PAGE * WIDTH - 1))
        entries[-number] = page
      end
    end
    return position + WIDTH - 1 <= #page and unpack_bytes('>I6', page, position) or 0
  end,
}

local function load(key)
  local at, used, first, size, banned_until = 0, 0, 0, 0, 0
  local value = redis.pcall('GETRANGE', key, '0', FIRST_PAGE_END)
  if type(value) == 'string' and #value >= HEADER then
    at, used, first, size, banned_until = unpack_bytes(HEADER_LAYOUT, value)
    local whole = size <= PAGE and #value or call('STRLEN', key)
    if at >= 2 ^ 43 or banned_until >= 2 ^ 43 or first > size or whole < HEADER + size * WIDTH then
      at, used, first, size, banned_until = 0, 0, 0, 0, 0
    end
  end
  local entries = setmetatable({ key = key, first_page = size > 0 and value or '', stored = size }, on_demand)
  return {
    at = at, used = used, extra = first, bannedUntil = banned_until, entries = entries, size = size,
    free = 0, waitMs = 0, changed = false, shape = false,
  }
end

local function save(key, state, ttl)
  local entries, first, size = state.entries, state.extra, state.size
  local used, stored = math.min(state.used, 2 ^ 47), math.min(entries.stored, size)
  local added, patches = {}, {}
  for index = math.max(stored, first) + 1, size do added[#added + 1] = pack('>I6', entries[index]) end
  for index, number in pairs(entries) do
    if type(index) == 'number' and index > first and index <= stored then patches[index] = pack('>I6', number) end
  end

  -- Written afresh when it is short or half of it is out of view, so that the copying costs each request a constant.
  local dropped = 0
  if stored <= PAGE or first * 2 >= size then
    local from, to, kept = HEADER + first * WIDTH, HEADER + stored * WIDTH, ''
    if to <= #entries.first_page then
      kept = string.sub(entries.first_page, from + 1, to)
    elseif from < to then
      kept = call('GETRANGE', key, format('%d', from), format('%d', to - 1))
    end
    dropped = first
    local header = pack(HEADER_LAYOUT, state.at, used, 0, size - first, state.bannedUntil)
    call('SET', key, header .. kept .. table.concat(added), 'PX', ttl)
  else
    call('SETRANGE', key, '0', pack(HEADER_LAYOUT, state.at, used, first, size, state.bannedUntil))
    if added[1] then patches[math.max(stored, first) + 1] = table.concat(added) end
    call('PEXPIRE', key, ttl)
  end
  for index, bytes in pairs(patches) do
    call('SETRANGE', key, format('%d', HEADER + (index - dropped - 1) * WIDTH), bytes)
  end
end

return { load = load, save = save }
