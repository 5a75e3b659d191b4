# A program whose legal calls are all in ruby.toml.
#
# usage: calls.rb CASE SECONDS
#
# Each method is tiny, so that many samples fall where a frame is being pushed or popped.

require "stringio"

ROUNDS = 200
LACKS_CASE = 3

def left_leaf(n) = n + 1
def right_leaf(n) = n - 1
def left(n) = left_leaf(n) + left_leaf(n)
def right(n) = right_leaf(n) + right_leaf(n)
def descend(depth) = depth.zero? ? left(depth) : descend(depth - 1)

def steady
  n = 0
  while (n += 1) < ROUNDS
    left(n)
    right(n)
    descend(n % 8)
  end
end

module Countable
  def by_inject = (0..3).inject { |_, n| left(n) }
end

class Box
  include Countable

  def self.by_extension = StringIO.new("a\nb\n").each_line { |line| right(line.size) }
  def initialize(n) = @n = left_leaf(n)
  def method_missing(_name) = right(@n)
  def hash = left(@n)
end

def callbacks
  n = 0
  while (n += 1) < ROUNDS
    box = Box.new(n)
    box.by_inject
    box.unknown
    [box].hash
    Box.by_extension
  end
end

def raising(n) = raise(ArgumentError, left_leaf(n).to_s)

def passing(n)
  raising(n)
ensure
  right_leaf(n)
end

def raising_in_callback(n) = [n].each { passing(n) }
def breaking(n) = (0..3).each { break right(n) }

def exceptions
  n = 0
  while (n += 1) < ROUNDS
    breaking(n)
    begin
      n.odd? ? passing(n) : raising_in_callback(n)
    rescue ArgumentError
      left(n)
    end
  end
end

def left_source = ROUNDS.times { |n| Fiber.yield(left(n)) }
def right_source = ROUNDS.times { |n| yield right(n) }
def left_fiber = Fiber.new { left_source }

def fibers
  fiber, enumerator = left_fiber, to_enum(:right_source)
  while fiber.resume && fiber.alive?
    enumerator.next
  end
end

$generation = 0

# The code of a new generation takes the memory of an earlier one.
def define
  Object.class_eval(<<~RUBY)
    def made_inner_#{$generation += 1}(n) = left_leaf(n)
    def made_outer_#{$generation}
      n = 0
      made_inner_#{$generation}(n) while (n += 1) < 3000
    end
  RUBY
end

def redefinition
  define
  send("made_outer_#{$generation}")
  Object.remove_method("made_outer_#{$generation}", "made_inner_#{$generation}")
end

def collection
  20.times { redefinition }
  GC.start
end

def compaction
  100.times { redefinition }
  GC.compact
end

def moving
  50.times { callbacks }
  GC.compact
end

def left_job = 200_000.times { |n| left(n) }
def right_job = 200_000.times { |n| right(n) }
def threads = [Thread.new { left_job }, Thread.new { right_job }].each(&:join)

def main(name, seconds)
  exit LACKS_CASE if name.end_with?("yjit") && !RUBY_DESCRIPTION.include?("+YJIT")
  run = name.split("-").first
  send(run) while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < seconds.to_f
end

main(*ARGV)
