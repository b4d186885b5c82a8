/*
 * memory.c
 *		Memory contexts and StringInfo on top of malloc.
 *
 * Every allocation is a malloc of its own that ends where the request ends, so
 * AddressSanitizer sees the overruns that PostgreSQL's allocator would hide.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "compat.h"
#include "shim/shim.h"

int maintenance_work_mem = 64 * 1024;

typedef struct Context
{
	dlist_node sibling;
	dlist_head children;
	dlist_head chunks;
	MemoryContextCallback *callbacks;
} Context;

typedef struct Chunk
{
	dlist_node node;
	Context *owner;
	size_t size;
} Chunk;

static Context top;

MemoryContext CurrentMemoryContext = (MemoryContext) &top;
uint8 shim_junk = 0x7f;

static void *
allocate(Context *owner, size_t size)
{
	Chunk *chunk = malloc(sizeof(Chunk) + size);

	if (chunk == NULL)
		abort();
	chunk->owner = owner;
	chunk->size = size;
	dlist_push_head(&owner->chunks, &chunk->node);
	return memset(chunk + 1, shim_junk, size);
}

static size_t
checked_size(size_t size)
{
	if (!AllocSizeIsValid(size))
		elog(ERROR, "invalid memory alloc request size %zu", size);
	return size;
}

void *
MemoryContextAlloc(MemoryContext context, Size size)
{
	return allocate((Context *) context, checked_size(size));
}

void *
MemoryContextAllocZero(MemoryContext context, Size size)
{
	return memset(MemoryContextAlloc(context, size), 0, size);
}

void *
palloc(Size size)
{
	return MemoryContextAlloc(CurrentMemoryContext, size);
}

void *
palloc0(Size size)
{
	return MemoryContextAllocZero(CurrentMemoryContext, size);
}

void
pfree(void *pointer)
{
	Chunk *chunk = (Chunk *) pointer - 1;

	dlist_delete(&chunk->node);
	free(chunk);
}

/* Always moves, which exposes pointers kept into the old place. */
void *
repalloc_huge(void *pointer, Size size)
{
	const Chunk *chunk = (Chunk *) pointer - 1;
	void *moved = memcpy(allocate(chunk->owner, size), pointer, Min(size, chunk->size));

	pfree(pointer);
	return moved;
}

void *
repalloc(void *pointer, Size size)
{
	return repalloc_huge(pointer, checked_size(size));
}

MemoryContext
AllocSetContextCreateInternal(MemoryContext parent, const char *name, Size minContextSize,
							  Size initBlockSize, Size maxBlockSize)
{
	Context *context = calloc(1, sizeof(Context));

	if (context == NULL)
		abort();
	dlist_push_head(&((Context *) parent)->children, &context->sibling);
	return (MemoryContext) context;
}

void
MemoryContextReset(MemoryContext context)
{
	Context *self = (Context *) context;
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &self->children)
		MemoryContextDelete((MemoryContext) iter.cur);
	for (; self->callbacks != NULL; self->callbacks = self->callbacks->next)
		self->callbacks->func(self->callbacks->arg);
	dlist_foreach_modify(iter, &self->chunks)
		free(iter.cur);
	dlist_init(&self->chunks);
}

void
MemoryContextDelete(MemoryContext context)
{
	MemoryContextReset(context);
	dlist_delete(&((Context *) context)->sibling);
	free(context);
}

void
MemoryContextRegisterResetCallback(MemoryContext context, MemoryContextCallback *cb)
{
	cb->next = ((Context *) context)->callbacks;
	((Context *) context)->callbacks = cb;
}

char *
pstrdup(const char *in)
{
	return memcpy(palloc(strlen(in) + 1), in, strlen(in) + 1);
}

char *
pnstrdup(const char *in, Size len)
{
	return memcpy(palloc0(len + 1), in, strnlen(in, len));
}

char *
psprintf(const char *fmt, ...)
{
	char text[2 * MAXPGPATH];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	return pstrdup(text);
}

void
initStringInfo(StringInfo str)
{
	str->maxlen = 16;
	str->data = palloc(str->maxlen);
	resetStringInfo(str);
}

void
resetStringInfo(StringInfo str)
{
	str->data[0] = '\0';
	str->len = str->cursor = 0;
}

void
enlargeStringInfo(StringInfo str, int needed)
{
	size_t size = (size_t) str->len + checked_size(needed) + 1;

	if (size <= (size_t) str->maxlen)
		return;
	size = Max(size, Min(2 * (size_t) str->maxlen, MaxAllocSize));
	str->data = repalloc(str->data, size);
	str->maxlen = (int) size;
}

void
appendBinaryStringInfo(StringInfo str, const CedAppendedBytes *data, int datalen)
{
	enlargeStringInfo(str, datalen);
	memcpy(str->data + str->len, data, datalen);
	str->len += datalen;
	str->data[str->len] = '\0';
}

void
appendStringInfoChar(StringInfo str, char ch)
{
	appendBinaryStringInfo(str, &ch, 1);
}
