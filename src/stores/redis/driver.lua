-- Runs a batch of operations: reads the clock, loads states, calls the compiled steps, and saves with an expiry.
-- It decides nothing itself. batch.ts writes its arguments and reads its reply; docs/format.md describes what it stores.
-- This is where Redis spends its time, so it makes no table for a key, and few calls.
--
-- KEYS     each key once, then the receipt's if there is a sequence number
-- ARGV[1]  the batch's sequence number, or 0 for a batch that needs no receipt
-- ARGV[2]  the caller's time, for servers that deny TIME
-- ARGV[3]  JSON: the shapes (a step, its checks, perhaps a time), the runs of operations that share one, and, if any
--          key is used twice, the index in KEYS for each use

local KEYS, call, pack, unpack_bytes, format = KEYS, redis.call, struct.pack, struct.unpack, string.format

local batch = cjson.decode(ARGV[3])
local shapes, runs, uses = batch[1], batch[2], batch[3]
local log
for i = 1, #shapes do
  local shape = shapes[i]
  local step, checks = shape.step, shape.checks
  shape.run = load_module((step == 'consume' or step == 'peek') and 'decide' or 'amend')[step]
  for j = 1, #checks do
    local check = checks[j]
    check.algorithm = load_module(check.algorithm).default
    if check.algorithm.keepsLog then log = load_module('log') end
  end
end

-- MGET would copy whole logs, so beside one each key is read as it is needed. Another type counts as missing.
local values = log and {} or call('MGET', unpack(KEYS))

-- A batch that comes twice is answered from its receipt, and one that a later batch has overtaken does nothing.
local sequence = tonumber(ARGV[1])
if sequence > 0 then
  local receipt = values[#KEYS] or log and redis.pcall('MGET', KEYS[#KEYS])[1]
  if receipt and #receipt >= 16 then
    local last = unpack_bytes('<d', receipt)
    if last == sequence then return receipt end
    if last > sequence then return '' end
  end
end

local time = redis.pcall('TIME')
local server_now = time.err and tonumber(ARGV[2]) or time[1] * 1000 + math.floor(time[2] / 1000)

-- Times are below 2^43. That leaves bits to mark a layout, and tells a state from any text.
local TIME_LIMIT = 2 ^ 43
local reply, replies = { pack('<dd', sequence, server_now) }, 1
local scratch, states, ttls, used_so_far = {}, {}, {}, 0

for r = 1, #runs, 3 do
  local shape, repeats = shapes[runs[r]], runs[r + 2]
  local run, checks, now = shape.run, shape.checks, shape.now or server_now
  local width = #checks
  for j = #scratch + 1, width do
    scratch[j] = { at = 0, used = 0, extra = 0, bannedUntil = 0, free = 0, waitMs = 0, changed = false }
  end

  for _ = 1, runs[r + 1] do
    for j = 1, width do
      local index = uses and uses[used_so_far + j] or used_so_far + j
      local value, state = values[index], scratch[j]
      if log and checks[j].algorithm.keepsLog then
        state = value or log.load(KEYS[index])
        values[index] = state
      else
        if value == nil then
          value = call('MGET', KEYS[index])[1]
          values[index] = value
        end
        local at, used, extra, banned_until = TIME_LIMIT, 0, 0, 0
        local length = value and #value
        if length == 12 then
          at, used, extra = unpack_bytes('>I6I3I3', value)
          if at >= 2 * TIME_LIMIT then
            at, used, extra = at - 2 * TIME_LIMIT, used * 2 ^ 24 + extra, 0
          elseif at >= TIME_LIMIT then
            at, used, extra = at - TIME_LIMIT, (used - used % 256) / 256, used % 256 * 2 ^ 24 + extra
          end
        elseif length == 24 then
          at, used, extra, banned_until = unpack_bytes('>I6I6I6I6', value)
        end
        if at >= TIME_LIMIT or banned_until >= TIME_LIMIT then at, used, extra, banned_until = 0, 0, 0, 0 end
        state.at, state.used, state.extra, state.bannedUntil, state.changed = at, used, extra, banned_until, false
      end
      states[j] = state
    end

    for _ = 1, repeats do
      run(checks, states, now)
      for j = 1, width do
        local state = states[j]
        local extra = state.extra
        if log and state.entries then extra = extra < state.size and state.entries[extra + 1] or 0 end
        replies = replies + 1
        reply[replies] = pack('<ddddd', state.at, state.used, extra, state.bannedUntil, state.waitMs)
      end
    end

    for j = 1, width do
      local state, index = states[j], uses and uses[used_so_far + j] or used_so_far + j
      -- A refusal changes nothing, but still gives a key back the expiry that it has lost.
      if state.changed or (values[index] and shape.step == 'consume' and call('PTTL', KEYS[index]) == -1) then
        local check, at, used, extra, banned_until = checks[j], state.at, state.used, state.extra, state.bannedUntil
        local expiry = check.algorithm.clearAt(state, check)
        local ttl = (expiry > banned_until and expiry or banned_until) - now
        -- A test's clock may stand still while Redis' runs on.
        if ttl > 2 ^ 39 then ttl = 2 ^ 39 elseif ttl > 0 and ttl < 60000 and shape.now then ttl = 60000 end
        ttls[index] = ttl
        if used > 2 ^ 47 then used = 2 ^ 47 end
        if state ~= scratch[j] then
          state.used = used
        elseif banned_until == 0 and used < 2 ^ 24 and extra < 2 ^ 24 then
          values[index] = pack('>I6I3I3', at, used, extra)
        elseif banned_until == 0 and used < 2 ^ 16 and extra < 2 ^ 32 then
          values[index] = pack('>I6I2I4', at + TIME_LIMIT, used, extra)
        elseif banned_until == 0 and extra == 0 then
          values[index] = pack('>I6I6', at + 2 * TIME_LIMIT, used)
        else
          values[index] = pack('>I6I6I6I6', at, used, extra, banned_until)
        end
      end
    end
    used_so_far = used_so_far + width
  end
end

-- Redis reuses the memory of an earlier call's arguments, here MGET's keys, for the next value that it stores. The
-- receipt is written first so that it, and no client's twelve bytes, ends up in that larger block.
if sequence > 0 then call('SET', KEYS[#KEYS], reply[1], 'EX', '86400') end

for index = 1, #KEYS do
  local ttl, value = ttls[index], values[index]
  if not ttl then
  elseif ttl <= 0 then
    call('DEL', KEYS[index])
  elseif log and type(value) == 'table' then
    log.save(KEYS[index], value, format('%d', ttl))
  else
    call('SET', KEYS[index], value, 'PX', format('%d', ttl))
  end
end

reply = table.concat(reply)
if sequence > 0 then call('SETRANGE', KEYS[#KEYS], '0', reply) end
return reply
