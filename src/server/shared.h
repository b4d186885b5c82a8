/*
 * shared.h
 *		Areas of shared memory, one for each module that needs one.
 */
#ifndef CED_SHARED_H
#define CED_SHARED_H

#include "storage/lwlock.h"
#include "storage/spin.h"
#include "utils/hsearch.h"

/*
 * Call while the library is preloaded.  The area is a struct that starts with a
 * slock_t and is otherwise zeroed; its address is stored through "pointer".
 */
extern void ced_shared_request(const char *name, size_t size, void *pointer);

/* For the two hooks of shared memory */
extern void ced_shared_reserve(void);
extern void ced_shared_create(void);

/* A hash table of fixed size, which forgets its stalest entries when it is full. */
typedef struct CedSharedHash
{
	size_t key_size; /* an entry starts with its key */
	size_t entry_size;
	int capacity;
	double (*last_use)(const void *entry);

	/* Set once shared memory exists */
	HTAB *entries;
	LWLock *lock;
} CedSharedHash;

extern void ced_shared_request_hash(const char *name, CedSharedHash *hash);

/* Copies an entry.  If there is none, zeroes "entry". */
extern void ced_shared_hash_get(CedSharedHash *hash, const void *key, void *entry);

/* Takes the lock, for the caller to release.  A new entry is zeroed after its key. */
extern void *ced_shared_hash_enter(CedSharedHash *hash, const void *key);

#endif
