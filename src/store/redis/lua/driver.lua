-- Runs a batch of operations: reads the clock and the keys, takes each step, and saves what changed with an expiry.
-- It decides nothing itself: scripts/build-lua.ts compiles `runStep` and `expiryOf` in from algorithms/steps.ts.
-- driver.ts writes its argument and reads its reply. docs/format.md describes what it stores.
--
-- KEYS     each key once. The receipt's is the last, if there is a sequence number.
-- ARGV[1]  fields that each end in a zero byte, and are empty for "none". JSON would cost Redis 18% more for a lone decision.
--          The batch:  the caller's time, for servers that deny TIME; the sequence number, or 0; whether a rule keeps a
--                      log; a JSON list of the index in KEYS of each state, unless they are simply in order
--          Each run:   the step; the user's time; how many checks; the checks; for how many clients they are asked
--          Each check: the algorithm; whether it keeps a log; limit; window; capacity; cost; any other fields, as JSON

local KEYS, batch, call, pack, unpack_bytes = KEYS, ARGV[1], redis.call, struct.pack, struct.unpack
local caller_now, sequence, has_log, indexes, cursor = unpack_bytes('ssss', batch)
sequence, has_log, indexes = sequence + 0, has_log ~= '', indexes ~= '' and cjson.decode(indexes)
local log = has_log and require('log')

-- Times are below 2^43. That leaves bits to mark a layout, and tells a state from any text.
local function read_state(value)
  local length = value and #value
  if length == 12 then
    local at, used, extra = unpack_bytes('>I6I3I3', value)
    if at < 2 ^ 43 then return at, used, extra, 0 end
    if at < 2 ^ 44 then return at - 2 ^ 43, (used - used % 256) / 256, used % 256 * 2 ^ 24 + extra, 0 end
    if at < 2 ^ 44 + 2 ^ 43 then return at - 2 ^ 44, used * 2 ^ 24 + extra, 0, 0 end
  elseif length == 24 then
    local at, used, extra, banned_until = unpack_bytes('>I6I6I6I6', value)
    if at < 2 ^ 43 and banned_until < 2 ^ 43 then return at, used, extra, banned_until end
  end
  return 0, 0, 0, 0
end

local function write_state(at, used, extra, banned_until)
  if banned_until == 0 then
    if used < 2 ^ 24 and extra < 2 ^ 24 then return pack('>I6I3I3', at, used, extra) end
    if used < 2 ^ 16 and extra < 2 ^ 32 then return pack('>I6I2I4', at + 2 ^ 43, used, extra) end
    if extra == 0 then return pack('>I6I6', at + 2 ^ 44, used) end
  end
  return pack('>I6I6I6I6', at, used, extra, banned_until)
end

-- MGET takes a key of another type for missing. It would copy whole logs, so beside one each key is read when needed.
local values = has_log and {} or call('MGET', unpack(KEYS))

-- A batch that comes twice is answered from its receipt, and one that a later batch has overtaken does nothing.
local receipt = sequence > 0 and (values[#KEYS] or has_log and call('MGET', KEYS[#KEYS])[1])
if receipt and #receipt >= 16 then
  local last = unpack_bytes('<d', receipt)
  if last == sequence then return receipt end
  if last > sequence then return '' end
end

-- Adding 0.0 makes a float, here and below: the integers of Lua 5.4 would wrap in a product.
local time = redis.pcall('TIME')
local server_now = time.err and caller_now + 0.0 or time[1] * 1000 + time[2] / 1000
server_now = server_now - server_now % 1

local reply, replies, states_done = { pack('<dd', sequence, server_now), false }, 1, 0
-- For each key to save, its time to live. A minus sign says that the expiry that it has is likely to be right.
local ttls = { false }

while cursor <= #batch do
  local step, own_now, width, count
  step, own_now, width, cursor = unpack_bytes('sss', batch, cursor)
  own_now, width = own_now ~= '' and own_now + 0.0, width + 0
  local now, checks, states = own_now or server_now, { false }, { false }
  for j = 1, width do
    local algorithm, keeps_log, limit, window, capacity, cost, rare
    algorithm, keeps_log, limit, window, capacity, cost, rare, cursor = unpack_bytes('sssssss', batch, cursor)
    local check = { algorithm = algorithm, keepsLog = keeps_log ~= '', limit = limit + 0.0, windowMs = window + 0.0, capacity = capacity + 0.0, cost = cost + 0.0 }
    if rare ~= '' then
      for name, value in pairs(cjson.decode(rare)) do check[name] = value end
    end
    checks[j], states[j] = check, { at = 0, used = 0, extra = 0, bannedUntil = 0, free = 0, waitMs = 0, changed = false, loadedAt = 0 }
  end
  count, cursor = unpack_bytes('s', batch, cursor)

  for _ = 1, count + 0 do
    for j = 1, width do
      local state, index = states[j], indexes and indexes[states_done + j] or states_done + j
      local at, used, extra, banned_until
      if has_log and checks[j].keepsLog then
        local entries = values[index] or log.load(KEYS[index])
        at, used, extra, banned_until = entries.at, entries.used, entries.extra, entries.bannedUntil
        values[index], state.entries, state.size = entries, entries, entries.size
      else
        at, used, extra, banned_until = read_state(values[index] or has_log and call('MGET', KEYS[index])[1])
      end
      state.at, state.used, state.extra, state.bannedUntil = at + 0.0, used + 0.0, extra + 0.0, banned_until + 0.0
      state.changed, state.loadedAt = false, at
    end

    runStep(step, checks, states, now)

    for j = 1, width do
      local check, state, index = checks[j], states[j], indexes and indexes[states_done + j] or states_done + j
      local at, used, extra, banned_until, wait = state.at, state.used, state.extra, state.bannedUntil, state.waitMs
      if used > 2 ^ 47 then used = 2 ^ 47 end
      local value
      if has_log and check.keepsLog then
        local entries = state.entries
        entries.at, entries.used, entries.extra, entries.bannedUntil, entries.size = at, used, extra, banned_until, state.size
        -- Of a log, the reply has the time of the oldest entry.
        extra = extra < state.size and entries[extra + 1] or 0
      else
        value = write_state(at, used, extra, banned_until)
      end
      -- Most answers are just the twelve bytes that are about to be stored.
      replies = replies + 1
      reply[replies] = wait == 0 and value and #value == 12 and value or pack('<Bddddd', 255, at, used, extra, banned_until, wait)

      -- A refusal changes nothing, but still gives a key back the expiry that it has lost.
      if state.changed or (step == 'consume' and state.loadedAt > 0 and not ttls[index] and call('PTTL', KEYS[index]) == -1) then
        local expiry = expiryOf(state, check)
        local ttl = expiry - now
        if ttl > 2 ^ 39 then ttl = 2 ^ 39 end
        -- A test's clock may stand still while Redis' runs on.
        if own_now and ttl > 0 and ttl < 60000 then ttl = 60000 end
        local keeps_expiry = value and at == state.loadedAt and step == 'consume' and (ttls[index] or -1) < 0
        ttls[index] = ttl <= 0 and 0 or keeps_expiry and -ttl or ttl
        if value then values[index] = value end
      end
    end
    states_done = states_done + width
  end
end

reply = table.concat(reply, '', 1, replies)
-- The first write, so that a full or read-only server refuses the batch before it has changed anything.
if sequence > 0 then
  -- Redis keeps the memory of MGET's second key for the next value that fits, which would add 24 bytes to a client.
  if KEYS[2] and #reply > #KEYS[2] then call('SET', KEYS[#KEYS], '') end
  call('SET', KEYS[#KEYS], reply, 'EX', '86400')
end

for index = 1, #KEYS do
  local key, value, ttl = KEYS[index], values[index], ttls[index]
  if ttl == 0 then
    call('DEL', key)
  -- A patch in place costs Redis less than a SET with an expiry.
  elseif ttl and (ttl > 0 or call('PTTL', key) < -ttl or redis.pcall('SETRANGE', key, '0', value) ~= #value) then
    ttl = string.format('%d', math.abs(ttl))
    if type(value) == 'table' then log.save(key, value, ttl) else call('SET', key, value, 'PX', ttl) end
  end
end
return reply
