-- KEYS: the replica's last request; then, for each lease, its principal's set.
-- ARGV: this request, the cap, the ttl, how many leases to release; then each lease's name.
local request, cap, ttl, released = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4])
if tonumber(redis.call('GET', KEYS[1]) or 0) > request then
  return redis.error_reply('STALE a later request has run')
end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ttl)

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local held = {}
for i = 1, #KEYS - 1 do
  local set, lease = KEYS[1 + i], ARGV[4 + i]
  if i <= released then
    redis.call('ZREM', set, lease)
  else
    redis.call('ZREMRANGEBYSCORE', set, '-inf', now)
    local room = redis.call('ZSCORE', set, lease) or redis.call('ZCARD', set) < cap
    if room then
      redis.call('ZADD', set, now + ttl, lease)
      redis.call('PEXPIRE', set, ttl)
    end
    held[#held + 1] = room and 1 or 0
  end
end
return held
