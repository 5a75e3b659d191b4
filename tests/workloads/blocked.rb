# Threads that are blocked for good, each in another kind of frame. With `gvl`, one then keeps the
# GVL from another.

require "fiddle" if ARGV == ["gvl"]
require "stringio"

NEVER = Thread::Queue.new

module Shop
  module Priced
    def total = [1].each { NEVER.pop }
  end

  class Cart
    include Priced

    def self.find
      new.total # the call of total
    end
  end
end

def in_extension = StringIO.new("a").each_line { NEVER.pop }
def in_fiber = Fiber.new { resumed }.resume
def resumed = NEVER.pop
def napping = sleep
def wanting = loop { Thread.pass }

def holding
  pause = Fiddle::Function.new(Fiddle::Handle::DEFAULT["pause"], [], Fiddle::TYPE_INT, need_gvl: true)
  puts "ready"
  loop { pause.call }
end

$stdout.sync = true
threads = [Thread.new { Shop::Cart.find }, Thread.new { in_extension }, Thread.new { in_fiber }]
threads << Thread.new { napping }
Thread.pass until threads.all?(&:stop?)
GC.compact
if ARGV == ["gvl"]
  waiter = Thread.new { wanting }
  Thread.pass until waiter.backtrace.any?(/wanting/)
  Thread.new { holding }
else
  puts "ready"
end
NEVER.pop
