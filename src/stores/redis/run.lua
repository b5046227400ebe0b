-- One run of driver.lua's batch: reads its checks, and for each set of keys unpacks the states, takes the step, and
-- packs them again. `runStep` and `expiryOf` are those of algorithms/steps.ts, compiled in where they are called.
-- For the usual numbers of rules the build unrolls each loop over `j`, and puts variables in place of these two lists.

local checks, states = {}, {}
for j = 1, width do
  checks[j] = { algorithm = false, keepsLog = false, limit = 0, windowMs = 0, capacity = 0, cost = 0 }
  states[j] = { at = 0, used = 0, extra = 0, bannedUntil = 0, free = 0, waitMs = 0, changed = false, loadedAt = 0 }
  local check = checks[j]
  local algorithm, keeps_log, limit, window, capacity, cost, rare
  algorithm, keeps_log, limit, window, capacity, cost, rare, cursor = unpack_bytes('sssssss', batch, cursor)
  check.algorithm, check.keepsLog, check.limit, check.windowMs = algorithm, keeps_log ~= '', limit + 0, window + 0
  check.capacity, check.cost = capacity == limit and check.limit or capacity + 0, cost == '1' and 1 or cost + 0
  if rare ~= '' then
    rare = cjson.decode(rare)
    check.shadow, check.blameless, check.steps, check.patienceMs = rare.shadow, rare.blameless, rare.steps, rare.patienceMs
    check.admittedAt, check.reserved, check.banMs = rare.admittedAt, rare.reserved, rare.banMs
  end
end

for _ = 1, sets == '1' and 1 or sets + 0 do
  for j = 1, width do
    local state = states[j]
    local index = used_so_far + j
    if uses then index = uses[index] end
    local value, at, used, extra, banned_until = values[index], 0, 0, 0, 0
    if log and checks[j].keepsLog then
      value = value or log.load(KEYS[index])
      at, used, extra, banned_until = value.at, value.used, value.extra, value.bannedUntil
      values[index], state.entries, state.size = value, value, value.size
    else
      if value == nil then value = call('MGET', KEYS[index])[1] end
      -- Times are below 2^43. That leaves bits to mark a layout, and tells a state from any text.
      local length = value and #value
      if length == 12 then
        at, used, extra = unpack_bytes('>I6I3I3', value)
        if at >= 2 ^ 43 then
          if at < 2 ^ 44 then
            at, used, extra = at - 2 ^ 43, (used - used % 256) / 256, used % 256 * 2 ^ 24 + extra
          elseif at < 2 ^ 44 + 2 ^ 43 then
            at, used, extra = at - 2 ^ 44, used * 2 ^ 24 + extra, 0
          else
            at, used, extra = 0, 0, 0
          end
        end
      elseif length == 24 then
        at, used, extra, banned_until = unpack_bytes('>I6I6I6I6', value)
        if at >= 2 ^ 43 or banned_until >= 2 ^ 43 then at, used, extra, banned_until = 0, 0, 0, 0 end
      end
      state.loadedAt = at
    end
    state.at, state.used, state.extra, state.bannedUntil, state.changed = at, used, extra, banned_until, false
  end

  for repeats_left = repeats - 1, 0, -1 do
    runStep(step, checks, states, now)
    for j = 1, width do
      local check = checks[j]
      local state = states[j]
      local at, used, extra, banned_until, wait = state.at, state.used, state.extra, state.bannedUntil, state.waitMs
      local entries, value = log and check.keepsLog and state.entries, nil
      if used > 2 ^ 47 then used = 2 ^ 47 end
      if entries then
        entries.at, entries.used, entries.extra, entries.bannedUntil, entries.size = at, used, extra, banned_until, state.size
        -- Of a log, the reply has the time of the oldest entry.
        extra = extra < state.size and entries[extra + 1] or 0
      elseif banned_until == 0 then
        if used < 2 ^ 24 and extra < 2 ^ 24 then
          value = pack('>I6I3I3', at, used, extra)
        elseif used < 2 ^ 16 and extra < 2 ^ 32 then
          value = pack('>I6I2I4', at + 2 ^ 43, used, extra)
        elseif extra == 0 then
          value = pack('>I6I6', at + 2 ^ 44, used)
        end
      end
      -- Most answers are just the twelve bytes that are about to be stored.
      replies = replies + 1
      reply[replies] = wait == 0 and value or pack('<Bddddd', 255, at, used, extra, banned_until, wait)

      if repeats_left == 0 then
        local index = used_so_far + j
        if uses then index = uses[index] end
        -- A refusal changes nothing, but still gives a key back the expiry that it has lost.
        if state.changed or (step == 'consume' and values[index] ~= false and call('PTTL', KEYS[index]) == -1) then
          local expiry = expiryOf(state, check)
          local ttl = expiry - now
          if ttl <= 0 then
            ttl = 0
          elseif ttl > 2 ^ 39 then
            ttl = 2 ^ 39
          elseif own_now and ttl < 60000 then
            ttl = 60000 -- A test's clock may stand still while Redis' runs on.
          end
          if not entries then
            values[index] = value or pack('>I6I6I6I6', at, used, extra, banned_until)
            if at == state.loadedAt and step == 'consume' then ttl = -ttl end
          end
          ttls[index] = ttl
        end
      end
    end
  end
  used_so_far = used_so_far + width
end
