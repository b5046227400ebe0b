-- Runs a batch of operations: reads the clock and the keys, takes each step, and saves what changed with an expiry.
-- It decides nothing itself: scripts/build-lua.ts compiles `runStep` and `expiryOf` in from algorithms/steps.ts.
-- driver.ts writes its argument and reads its reply. docs/format.md describes what it stores.
--
-- KEYS     each key once. The receipt's is the last, if there is a sequence number.
-- ARGV[1]  JSON: [the caller's time, for servers that deny TIME; the sequence number, or 0; whether a rule keeps a log; runs]
--          A run asks the same of many clients: [step; the user's time, or false; checks; an index in KEYS for each state]

local call, pack, unpack_bytes = redis.call, struct.pack, struct.unpack
local caller_now, sequence, has_log, runs = unpack(cjson.decode(ARGV[1]))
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
local function value_at(index)
  if values[index] == nil then values[index] = call('MGET', KEYS[index])[1] end
  return values[index]
end

-- A batch that comes twice is answered from its receipt, and one that a later batch has overtaken does nothing.
local receipt = sequence > 0 and value_at(#KEYS)
if receipt and #receipt >= 16 then
  local last = unpack_bytes('<d', receipt)
  if last == sequence then return receipt end
  if last > sequence then return '' end
end

-- Adding 0.0 makes a float, here and below: the integers of Lua 5.4 would wrap in a product.
local time = redis.pcall('TIME')
local server_now = time.err and caller_now + 0.0 or time[1] * 1000 + time[2] / 1000
server_now = server_now - server_now % 1

local reply, replies = { pack('<dd', sequence, server_now) }, 1
-- For each key to save: its time to live, and whether the expiry that it has may be too early.
local ttls, has_moved = {}, {}
local states = {}

for _, run in ipairs(runs) do
  local step, own_now, checks, indexes = run[1], run[2], run[3], run[4]
  local now, width = own_now and own_now + 0.0 or server_now, #checks
  for j = 1, width do
    local check = checks[j]
    check.limit, check.windowMs = check.limit + 0.0, check.windowMs + 0.0
    check.capacity, check.cost = check.capacity + 0.0, check.cost + 0.0
    states[j] = states[j] or { at = 0, used = 0, extra = 0, bannedUntil = 0, free = 0, waitMs = 0, changed = false, loadedAt = 0 }
  end

  for offset = 0, #indexes - 1, width do
    for j = 1, width do
      local state, index = states[j], indexes[offset + j]
      local at, used, extra, banned_until
      if has_log and checks[j].keepsLog then
        local entries = values[index] or log.load(KEYS[index])
        at, used, extra, banned_until = entries.at, entries.used, entries.extra, entries.bannedUntil
        values[index], state.entries, state.size = entries, entries, entries.size
      else
        at, used, extra, banned_until = read_state(values[index] or has_log and value_at(index))
      end
      state.at, state.used, state.extra, state.bannedUntil = at + 0.0, used + 0.0, extra + 0.0, banned_until + 0.0
      state.changed, state.loadedAt = false, at
    end

    runStep(step, checks, states, now)

    for j = 1, width do
      local check, state, index = checks[j], states[j], indexes[offset + j]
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
        ttls[index] = ttl
        if value then values[index] = value end
        if not value or at ~= state.loadedAt or step ~= 'consume' then has_moved[index] = true end
      end
    end
  end
end

reply = table.concat(reply)
-- The first write, so that a full or read-only server refuses the batch before it has changed anything.
if sequence > 0 then
  -- Redis keeps the memory of MGET's second key for the next value that fits, which would add 24 bytes to a client.
  if KEYS[2] and #reply > #KEYS[2] then call('SET', KEYS[#KEYS], '') end
  call('SET', KEYS[#KEYS], reply, 'EX', '86400')
end

for index = 1, #KEYS do
  local key, value, ttl = KEYS[index], values[index], ttls[index]
  if ttl and ttl <= 0 then
    call('DEL', key)
  -- A patch in place costs Redis less than a SET with an expiry.
  elseif ttl and (has_moved[index] or call('PTTL', key) < ttl or redis.pcall('SETRANGE', key, '0', value) ~= #value) then
    ttl = string.format('%d', ttl)
    if type(value) == 'table' then log.save(key, value, ttl) else call('SET', key, value, 'PX', ttl) end
  end
end
return reply
