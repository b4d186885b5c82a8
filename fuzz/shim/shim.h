/*
 * shim.h
 *		What a test program needs to know about the stand-in for the backend.
 */
#ifndef CED_SHIM_H
#define CED_SHIM_H

/* The only time zone.  Its clocks move by an hour every hundred days. */
#define SHIM_ZONE "Shim/Seasons"

/* New memory is filled with this, so results that depend on it can be told apart. */
extern uint8 shim_junk;

/*
 * Calls body(arg) in a memory context of its own, which is then deleted.
 * Returns NULL, or the text of the error that it raised.
 */
extern const char *shim_try(void (*body)(void *arg), void *arg);

#endif
