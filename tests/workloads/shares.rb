# Spends 50%, 30% and 20% of its time below alpha, beta and gamma.

def work(rounds)
  sum = 0
  sum = (sum * 31 + rounds) % 1009 while (rounds -= 1) > 0 # the hot line
  sum
end

def alpha = work(5000)
def beta = work(3000)
def gamma = work(2000)

def serve
  while true
    alpha
    beta # the call of beta
    gamma
  end
end

puts "ready"
$stdout.flush
serve
