/*
 * weir: corrections and view gaps. It builds on delivery.pml, whose steps it takes as given.
 *
 * Properties (both are assertions)
 *   once    the report never counts a key twice
 *   exact   whenever no proxy has a gap on disk and no INSERT runs, the report equals the table
 *
 * One group of the report holds two keys. One is stored already and gets corrections, and the other
 * is yet to come. The server writes the table and then the view, and may end an INSERT in between.
 *
 * A new row
 *   OPEN     start the INSERT
 *   LOOK     give up if a lock runs
 *   SEND     after the gap is on disk. Only a plain success removes it.
 * A pass
 *   LOCK     announce the lock, and go on only if no INSERT and no other lock runs
 *   READ     recompute the group; for a correction, after the gap is on disk and without its key
 *   SWAP     only while the lock still runs. The statement counts as a lock until it ends, so the
 *            look and the swap are one step here.
 *   SEND     the correction, if the lock still runs once its INSERT is open
 *
 * Always possible: a lock expires, an INSERT ends early or outlives its client, a proxy crashes.
 * Not modelled: replicas, history in the report, writers other than weir. The simulator has replicas.
 *
 * Expected to fail: a safeguard is removed
 *   NO_RETRACTION   once    send a correction like a new row
 *   NO_LOOK         exact   send a new row while a lock runs
 *   NO_QUIET        once    swap while an INSERT still runs
 *   NO_FENCE        once    swap after the lock has expired
 *   NO_SEND_FENCE   once    send a correction after the lock has expired
 *   NO_GAP          exact   keep nothing on disk
 */

#define VERSIONS 2

mtype = { NONE, OPEN, NEW, CORRECTION, NEW_IN_TABLE, CORRECTION_IN_TABLE };

byte version = 1, viewed_version = 1, counted = 1;
bit other, viewed_other;
mtype insert[2] = NONE;
bit lock[2], gap[2], succeeded[2];

#define RIVAL (1 - me)
#ifdef NO_GAP
#define KEEP_GAP skip
#else
#define KEEP_GAP gap[me] = 1
#endif

active [2] proctype server() {
  bit me = _pid;
end:
  do
  :: atomic { insert[me] == NEW -> other = 1; insert[me] = NEW_IN_TABLE }
  :: atomic { insert[me] == NEW_IN_TABLE -> viewed_other = 1; succeeded[me] = 1; insert[me] = NONE }
  :: atomic { insert[me] == CORRECTION -> version++; insert[me] = CORRECTION_IN_TABLE }
  :: atomic {
       insert[me] == CORRECTION_IN_TABLE ->
       counted++; viewed_version = version; succeeded[me] = 1; insert[me] = NONE;
       assert(counted <= 1)
     }
  :: atomic { insert[me] != NONE -> insert[me] = NONE }
  :: atomic { lock[me] -> lock[me] = 0 }
  od
}

/* Each "goto idle" that can always be taken is a crash or a timeout. */
inline send(rows) {
  if
  :: atomic { insert[me] == OPEN -> succeeded[me] = 0; insert[me] = rows }
  :: goto idle
  fi;
  if
  :: atomic { insert[me] == NONE && succeeded[me] -> gap[me] = had_gap }
  :: goto idle
  fi
}

inline take_lock() {
  lock[me] = 1;
  if
#ifdef NO_QUIET
  :: !lock[RIVAL]
#else
  :: !lock[RIVAL] && insert[RIVAL] == NONE
#endif
  :: goto idle
  fi
}

inline swap(rows) {
  read_version = version;
  read_other = other;
  if
  :: atomic {
#ifndef NO_FENCE
       lock[me] ->
#endif
       counted = rows; viewed_version = read_version; viewed_other = read_other
     }
  :: goto idle
  fi
}

active [2] proctype proxy() {
  bit me = _pid - 2, had_gap, read_other;
  byte read_version;
idle:
  atomic { insert[me] == NONE && !lock[me] -> had_gap = gap[me]; read_other = 0; read_version = 0 }
  if
  :: insert[me] = OPEN;
     if
#ifdef NO_LOOK
     :: insert[RIVAL] == NONE && !other
#else
     :: insert[RIVAL] == NONE && !other && !lock[RIVAL]
#endif
     :: goto idle
     fi;
     KEEP_GAP;
     send(NEW)
  :: version < VERSIONS ->
     take_lock();
     KEEP_GAP;
#ifndef NO_RETRACTION
     swap(0);
#endif
     insert[me] = OPEN;
#ifndef NO_SEND_FENCE
     if
     :: lock[me]
     :: goto idle
     fi;
#endif
     send(CORRECTION)
  :: gap[me] ->
     take_lock();
     swap(1);
     gap[me] = 0
  :: skip
  fi;
  goto idle
}

active proctype reader() {
end:
  atomic {
    !gap[0] && !gap[1] && insert[0] == NONE && insert[1] == NONE ->
    assert(viewed_other == other && viewed_version == version && counted == 1)
  }
}
