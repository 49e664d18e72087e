/*
 * Adoption under `ack = "redis"`, for a table without a key or a deduplication window, where only
 * the protocol keeps a row from being stored twice.
 *
 * Instance 0 takes the rows. Each further instance may adopt the copy at any moment, whether its
 * owner is dead, frozen or at work: leases are not modelled, since no guarantee depends on them.
 * A dead instance is one that takes no further step. The server may end an open INSERT at any time.
 *
 * Checked:
 *   once   No row is stored twice.
 *   kept   Each acknowledged row is in the table, or in the copy.
 *
 * Each switch removes one safeguard, and breaks the property beside it:
 *   NO_COPY        kept   The reply does not wait for Redis.
 *   NO_CHECKPOINT  once   The copy does not learn that a block is on its way.
 *   NO_FENCE       once   A former owner sends although its checkpoint was refused.
 *   EARLY_FENCE    once   The checkpoint comes before the INSERT is opened.
 *   NO_WAIT        once   The heir looks for a block while an earlier INSERT still runs.
 * REACH_HEIR shows that an heir does deliver a block that a former owner had announced.
 */

#define ROWS 2
#define INSTANCES 3

/* What a directory, or the copy, says of a row. */
mtype = { ABSENT, JOURNALED, ANNOUNCED, SETTLED };

mtype copy[ROWS] = ABSENT;
byte epoch;
bool acked[ROWS];
byte table[ROWS];
/* A bit for each instance that has an INSERT open. */
byte running;

#define OPEN(instance) (running & (1 << instance))

inline checkpoint() {
  atomic {
    owns = (epoch == me);
    if
    :: owns -> copy[row] = own[row]
    :: else
    fi
  }
}

proctype Instance(byte me) {
  mtype own[ROWS] = ABSENT;
  byte row;
  bool owns = true, inherited;

  if
  :: me == 0 ->
    for (row : 0 .. ROWS - 1) {
      own[row] = JOURNALED;
#ifdef NO_COPY
      acked[row] = true;
#endif
      checkpoint();
      acked[row] = acked[row] || owns
    }
  :: else ->
end_adopt:
    atomic {
      epoch == me - 1 -> epoch = me;
      for (row : 0 .. ROWS - 1) { own[row] = copy[row] }
    }
  fi;

  row = 0;
  do
  :: row == ROWS || !owns -> break
  :: row < ROWS && owns && (own[row] == ABSENT || own[row] == SETTLED) -> row++
  :: row < ROWS && owns && own[row] == ANNOUNCED ->
    /* Find out what became of the block. */
#ifndef NO_WAIT
    running == 0;
#endif
    inherited = (me > 0);
    if
    :: table[row] > 0 -> own[row] = SETTLED; checkpoint()
    :: else -> own[row] = JOURNALED
    fi
  :: row < ROWS && owns && own[row] == JOURNALED ->
#ifndef NO_CHECKPOINT
    own[row] = ANNOUNCED;
#endif
#ifdef EARLY_FENCE
    checkpoint();
    running = running | (1 << me);
#else
    running = running | (1 << me);
    checkpoint();
#endif
#ifdef NO_FENCE
    owns = true;
#endif
    atomic {
      if
      :: owns && OPEN(me) ->
        table[row]++;
        assert(table[row] <= 1);
#ifdef REACH_HEIR
        assert(!inherited);
#endif
      :: else
      fi;
      running = running & ~(1 << me);
      /* The reply may be lost, so each send is followed by a look. */
      own[row] = ANNOUNCED
    }
  od
}

active proctype Server() {
end:
  do
  :: atomic { OPEN(0) -> running = running & ~1 }
  :: atomic { OPEN(1) -> running = running & ~2 }
  :: atomic { OPEN(2) -> running = running & ~4 }
  od
}

#define IS_KEPT(row) (!acked[row] || table[row] > 0 || copy[row] == JOURNALED || copy[row] == ANNOUNCED)

active proctype Auditor() {
  assert(IS_KEPT(0) && IS_KEPT(1))
}

init {
  byte instance;
  atomic { for (instance : 0 .. INSTANCES - 1) { run Instance(instance) } }
}
