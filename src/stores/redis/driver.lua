-- Runs a batch of operations: reads the clock, loads states, calls the compiled steps, and saves with an expiry.
-- It decides nothing itself. batch.ts writes its arguments and reads its reply; docs/format.md describes what it stores.
--
-- KEYS     the keys of each operation in turn, then the receipt's if there is a sequence number
-- ARGV[1]  the batch's sequence number, or 0 for a batch that needs no receipt
-- ARGV[2]  the caller's time, for servers that deny TIME
-- ARGV[3]  JSON: the shapes (a step, its checks, and perhaps a time), and the runs of operations that share one

local call, pcall_redis, pack, unpack_bytes, format = redis.call, redis.pcall, struct.pack, struct.unpack, string.format

-- Times are below 2^43, which leaves a bit to mark a layout, and tells a state from any text.
local TIME_LIMIT, MOST, LONGEST_TTL = 2 ^ 43, 2 ^ 47, 2 ^ 39

local batch = cjson.decode(ARGV[3])
local shapes, runs = batch[1], batch[2]
local log
for i = 1, #shapes do
  local shape = shapes[i]
  local step, checks = shape.step, shape.checks
  shape.step = load_module((step == 'consume' or step == 'peek') and 'decide' or 'amend')[step]
  shape.mends = step == 'consume'
  for j = 1, #checks do
    local check = checks[j]
    check.algorithm = load_module(check.algorithm).default
    if check.algorithm.keepsLog then log = load_module('log') end
  end
end

-- MGET would copy whole logs. Like it, `get` takes a key of another type for a missing one.
local values = not log and call('MGET', unpack(KEYS))
local function get(index)
  if values then return values[index] end
  local value = pcall_redis('GET', KEYS[index])
  return type(value) == 'string' and value
end

-- A batch that comes twice is answered from its receipt, and one that a later batch has overtaken does nothing.
local sequence = tonumber(ARGV[1])
if sequence > 0 then
  local receipt = get(#KEYS)
  if receipt and #receipt >= 16 then
    local last = unpack_bytes('<d', receipt)
    if last == sequence then return receipt end
    if last > sequence then return '' end
  end
end

local time = pcall_redis('TIME')
local server_now = time.err and tonumber(ARGV[2]) or time[1] * 1000 + math.floor(time[2] / 1000)

local function load(value)
  local at, used, extra, banned_until = 0, 0, 0, 0
  if value then
    if #value == 12 then
      at, used, extra = unpack_bytes('>I6I3I3', value)
      if at >= TIME_LIMIT then
        at, used, extra = unpack_bytes('>I6I2I4', value)
        at = at - TIME_LIMIT
      end
    elseif #value == 24 then
      at, used, extra, banned_until = unpack_bytes('>I6I6I6I6', value)
    end
    if at >= TIME_LIMIT or banned_until >= TIME_LIMIT then at, used, extra, banned_until = 0, 0, 0, 0 end
  end
  return { at = at, used = used, extra = extra, bannedUntil = banned_until, free = 0, waitMs = 0, changed = false, shape = false }
end

local function encode(state)
  local used, extra = state.used, state.extra
  if state.bannedUntil == 0 then
    if used < 2 ^ 24 and extra < 2 ^ 24 then return pack('>I6I3I3', state.at, used, extra) end
    if used < 2 ^ 16 and extra < 2 ^ 32 then return pack('>I6I2I4', state.at + TIME_LIMIT, used, extra) end
  end
  return pack('>I6I6I6I6', state.at, math.min(used, MOST), extra, state.bannedUntil)
end

local reply, replies = { pack('<dd', sequence, server_now) }, 1
local by_key, states, offset = {}, {}, 0
local loaded, loaded_keys, loaded_checks, count = {}, {}, {}, 0
for r = 1, #runs, 3 do
  local shape, repeats = shapes[runs[r]], runs[r + 2]
  local step, checks, now = shape.step, shape.checks, shape.now or server_now
  local width = #checks
  for _ = 1, runs[r + 1] do
    for j = 1, width do
      local key = KEYS[offset + j]
      local position = by_key[key]
      if not position then
        count = count + 1
        position = count
        by_key[key], loaded_keys[count] = count, key
        loaded[count] = checks[j].algorithm.keepsLog and log.load(key) or load(get(offset + j))
      end
      local state = loaded[position]
      states[j], loaded_checks[position], state.shape = state, checks[j], shape
    end
    offset = offset + width
    for _ = 1, repeats do
      step(checks, states, now)
      for j = 1, width do
        local state = states[j]
        local extra = state.extra
        if state.entries then extra = extra < state.size and state.entries[extra + 1] or 0 end
        replies = replies + 1
        reply[replies] = pack('<ddddd', state.at, state.used, extra, state.bannedUntil, state.waitMs)
      end
    end
  end
end

for i = 1, count do
  local state, key, check = loaded[i], loaded_keys[i], loaded_checks[i]
  local shape = state.shape
  -- A refusal changes nothing, but still gives a key back the expiry that it has lost.
  if state.changed or (shape.mends and call('PTTL', key) == -1) then
    local expiry = check.algorithm.clearAt(state, check)
    if state.bannedUntil > expiry then expiry = state.bannedUntil end
    local ttl = expiry - (shape.now or server_now)
    if ttl <= 0 then
      call('DEL', key)
    else
      -- A test's clock may stand still while Redis' runs on.
      if shape.now and ttl < 60000 then ttl = 60000 elseif ttl > LONGEST_TTL then ttl = LONGEST_TTL end
      if state.entries then
        log.save(key, state, format('%d', ttl))
      else
        call('SET', key, encode(state), 'PX', format('%d', ttl))
      end
    end
  end
end

reply = table.concat(reply)
if sequence > 0 then call('SET', KEYS[#KEYS], reply, 'EX', '86400') end
return reply
