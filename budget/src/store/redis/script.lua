-- The twin of count/quota.rs, which explains the arithmetic. One conformance suite holds both.
--
-- ARGV is a number that tells this call from any other, then each command's plan, followed by
-- a lifetime if it claims a nonce. KEYS is each command's nonce, then each of its counters,
-- followed by its block and its rate if it has them.
-- A counter's amount is its key's value, and its end is the key's expiry.
--
-- Returns the time, then for each command: whether its claim is the first, if it makes one,
-- and unless it is not, for each counter: the time left, twice the amount plus 1 if done, and
-- the time left blocked if it can be. Each number costs both sides, so there are few.

local call, ceil, min, max = redis.call, math.ceil, math.min, math.max
local KEYS, ARGV, tonumber = KEYS, ARGV, tonumber
local MAX_COUNT, NO_EXPIRY = 10000000, -1

-- A probe comes alone. It names the command that failed, which some servers do not.
if ARGV[2] == 'probe 0 0 0' then
  function call(name, ...)
    local result = redis.pcall(name, ...)
    if type(result) == 'table' and result.err then error(result.err .. ' (' .. name .. ')', 0) end
    return result
  end
end

-- Read once: some servers let it advance during a script.
local function clock()
  local time = redis.pcall('TIME')
  if time[1] then return time[1] * 1000 + math.floor(time[2] / 1000) end
  -- Some services refuse TIME in a script. Any key's expiry tells the time as well.
  local key = KEYS[1]
  local borrowed = call('SET', key, '0', 'NX', 'PX', '60000')
  call('PEXPIRE', key, '60000', 'NX')
  time = call('PEXPIRETIME', key) - call('PTTL', key)
  if borrowed then call('DEL', key) end
  return time
end
local now = clock()

-- Calls to the server are most of the cost, so all keys are read in one. Writes update this.
local values, found = {}, call('MGET', unpack(KEYS))
for index = 1, #KEYS do values[KEYS[index]] = found[index] end

-- Not '%d', which stops at 2^31 on a 32-bit server. Most numbers recur within a call.
local spelt = {}
local function digits(number)
  local text = spelt[number] or string.format('%.0f', number)
  spelt[number] = text
  return text
end

-- Value and expiry are set by one command, because a script that fails is not rolled back.
local function save(key, ends, amount)
  if ends <= now then
    call('DEL', key)
    values[key] = false
    return 0, 0
  end
  call('SET', key, type(amount) == 'string' and amount or digits(amount), 'PXAT', digits(ends))
  values[key] = amount
  return ends, amount
end

-- Anything that is not a live counter counts as none.
local function load(key, leaky, span, may_write)
  local amount = values[key] and tonumber(values[key])
  if not (amount and amount >= 0 and amount <= MAX_COUNT and amount % 1 == 0) then return 0, 0 end
  local ends = call('PEXPIRETIME', key)
  -- A window keeps its count. A bucket's level was its expiry, so it starts empty.
  if ends == NO_EXPIRY then return save(key, leaky and 0 or now + span, amount) end
  if ends <= now then return 0, 0 end
  -- The policy has changed, or the clock has stepped back.
  if ends > now + span and may_write then return save(key, now + span, amount) end
  return min(ends, now + span), amount
end

local function level(rule, ends, amount)
  return rule.leaky and max(0, (ends - now) * rule.rate - amount) or amount
end

local function bucket(rule, drops)
  local drain = ceil(drops / rule.rate)
  return now + drain, drain * rule.rate - drops
end

local function fill(key, rule, drops)
  local ends, amount = bucket(rule, drops)
  save(rule.rate_name, ends, rule.pace)
  return save(key, ends, amount)
end

-- A bucket that may have been filled on another tier or policy, with the same attempts in it. One
-- that overflows now leaks on at its own rate, and stays as it is so that none of it is lost.
local function convert(key, rule, may_write)
  local pace, rate, scale = values[rule.rate_name], rule.rate, 1
  if pace and pace ~= rule.pace then
    local limit, per = string.match(pace, '^([1-9]%d*)/([1-9]%d*)$')
    if limit then scale, rate = rule.per / per, limit * (rule.per / per) end
  end
  local ends, amount = load(key, true, ceil(rule.longest * max(1, rule.rate / rate)), may_write)
  if ends == 0 then return 0, 0 end
  local drops = max(0, ceil((ends - now) * rate - amount * scale))
  if drops > rule.depth then
    ends, amount = bucket(rule, rule.depth)
    return ends + ceil((drops - rule.depth) / rate), amount
  end
  if may_write and pace and pace ~= rule.pace then return fill(key, rule, drops) end
  return bucket(rule, drops)
end

local function charge(key, rule, ends, amount)
  if rule.leaky then return fill(key, rule, level(rule, ends, amount) + rule.weight) end
  if ends == 0 then return save(key, now + rule.span, rule.weight) end
  amount = call('INCRBY', key, rule.cost)
  values[key] = amount
  return ends, amount
end

local function refund(key, rule, ends, amount, charge_ends)
  if ends == 0 or charge_ends <= now then return 0, ends, amount end
  if rule.leaky then
    local not_yet_leaked = min(rule.weight, (charge_ends - now) * rule.rate)
    local drops = max(0, level(rule, ends, amount) - not_yet_leaked)
    if drops > rule.depth then return 1, ends, amount end
    return 1, fill(key, rule, drops)
  end
  if ends ~= charge_ends then return 0, ends, amount end
  return 1, save(key, amount > rule.weight and ends or 0, amount - rule.weight)
end

-- A call that a proxy sends again finds its own number, and is no replay.
local function claim(key, lifetime)
  if values[key] then
    call('PEXPIRE', key, lifetime, 'NX')
    return values[key] == ARGV[1]
  end
  call('SET', key, ARGV[1], 'PX', lifetime)
  values[key] = true
  return true
end

-- Uses every command that counting needs, and reads back what it wrote.
local function probe(key)
  local ends = save(key, now + 60000, 1)
  call('PEXPIRE', key, '1', 'NX')
  local kept = call('PEXPIRETIME', key) == ends and call('INCRBY', key, '1') == 2
  call('DEL', key)
  if not kept then error('the server does not keep what is written to it', 0) end
end

-- Most commands in a call have the same plan, so each is read once.
local plans = {}
local function read(text)
  local verb, claims, cost, ends = string.match(text, '^(%a+) (%d) (%d+) (%d+)')
  local plan = {
    verb = verb, counts = verb == 'charge' or verb == 'count', claims = claims == '1',
    ends = tonumber(ends), keys = 0,
  }
  local function next_key()
    plan.keys = plan.keys + 1
    return plan.keys - 1
  end
  local form = ', (%d) (%d) (%d+) (%d+) (%d+) (%d+) (%d+)'
  for leaky, shadow, rate, room, per, block, longest in string.gmatch(text, form) do
    leaky, rate, per, block = leaky == '1', tonumber(rate), tonumber(per), tonumber(block)
    longest = tonumber(longest)
    -- A cost too large to multiply exactly is far beyond the depth, and is refused all the same.
    local unit = leaky and per or 1
    plan[#plan + 1] = {
      leaky = leaky, shadow = shadow == '1', rate = rate, block = block, longest = longest,
      per = per, pace = digits(rate) .. '/' .. digits(per),
      cost = cost, depth = room * unit, weight = cost * unit,
      span = leaky and ceil(room * unit / rate) or per,
      key = next_key(), block_key = block > 0 and next_key(), rate_key = leaky and next_key(),
    }
  end
  plans[text] = plan
  return plan
end

local reply, length = { now }, 1

-- All of an operation on one counter, except counting a charge.
local function look(plan, rule, first_key)
  local verb, key = plan.verb, KEYS[first_key + rule.key]
  local block_key = rule.block_key and KEYS[first_key + rule.block_key]
  if verb == 'reset' then
    if block_key then save(block_key, 0, 0) end
    save(key, 0, 0)
    return 1, 0, 0, 0
  end

  local done, ends, amount = 0, 0, 0
  rule.rate_name = rule.rate_key and KEYS[first_key + rule.rate_key]
  local may_write = verb ~= 'peek'
  if rule.leaky then
    ends, amount = convert(key, rule, may_write)
  else
    ends, amount = load(key, false, rule.span, may_write)
  end

  -- 'charge' both counts and blocks. Across slots it is done in halves: 'count', then 'block'.
  -- The wait for room can be an overflow and then a whole bucket, on any tier.
  local longest_block = max(rule.block, rule.span, 2 * rule.longest)
  local blocked_until = block_key and load(block_key, false, longest_block, may_write) or 0
  if verb == 'refund' then
    done, ends, amount = refund(key, rule, ends, amount, plan.ends)
    if done == 1 and blocked_until > 0 then blocked_until = save(block_key, 0, 0) end
  elseif may_write and blocked_until == 0 then
    local excess = level(rule, ends, amount) + rule.weight - rule.depth
    if excess <= 0 then
      done = 1
    elseif block_key and verb ~= 'count' then
      local wait = rule.leaky and ceil(excess / rule.rate) or ends - now
      if rule.weight > rule.depth then wait = rule.span end
      blocked_until = save(block_key, now + max(rule.block, wait), 1)
    end
  end
  return done, ends, amount, blocked_until > 0 and blocked_until - now or 0
end

local function run(plan, first_key)
  local passes = plan.counts
  for index = 1, #plan do
    local rule = plan[index]
    rule.done, rule.ends, rule.amount, rule.blocked = look(plan, rule, first_key)
    passes = passes and (rule.done == 1 or rule.shadow)
  end
  for index = 1, #plan do
    local rule = plan[index]
    local ends, amount = rule.ends, rule.amount
    if passes and rule.done == 1 then
      ends, amount = charge(KEYS[first_key + rule.key], rule, ends, amount)
    end
    reply[length + 1], reply[length + 2] = ends > now and ends - now or 0, 2 * amount + rule.done
    length = length + 2
    if rule.block_key then reply[length + 1], length = rule.blocked, length + 1 end
  end
end

local key, argument = 1, 2
while ARGV[argument] do
  local plan, is_first = plans[ARGV[argument]] or read(ARGV[argument]), true
  if plan.verb == 'probe' then probe(KEYS[key]) end
  if plan.claims then
    is_first = claim(KEYS[key], ARGV[argument + 1])
    key, argument, length = key + 1, argument + 1, length + 1
    reply[length] = is_first and 1 or 0
  end
  if is_first then run(plan, key) end
  key, argument = key + plan.keys, argument + 1
end
return reply
