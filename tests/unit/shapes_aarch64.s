// Code for test_unwind_aarch64.c to step through. Each function calls the next.
	.macro function name
	.type \name, %function
\name:
	.endm
	.macro end name
	.size \name, . - \name
	.endm

function root
	.cfi_startproc
	.cfi_undefined x30
	blr x0
	brk 1
	.cfi_endproc
end root

// As GCC writes it, with a signed return address. Its frame is found by the stack pointer.
function signed
	.cfi_startproc
	paciasp
	.cfi_negate_ra_state
	stp x29, x30, [sp, -48]!
	.cfi_def_cfa_offset 48
	.cfi_offset x29, -48
	.cfi_offset x30, -40
	mov x29, sp
	str x0, [sp, 32]
	ldr x30, [sp, 32] // No epilogue.
	b 1f
1:	bl ahead_of_time
	ldp x29, x30, [sp], 48
	.cfi_restore x30
	.cfi_restore x29
	.cfi_def_cfa_offset 0
	autiasp
	.cfi_negate_ra_state
	ret
	.cfi_endproc
end signed

// As clang describes a function with two prologues: wrongly, from the second on.
function misdescribed
	.cfi_startproc
	cbnz x0, 1f
	stp x29, x30, [sp, -16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x29, -16
	.cfi_offset x30, -8
	b 2f
1:	stp x29, x30, [sp, -16]!
	.cfi_def_cfa_offset 0
	.cfi_same_value x29
	.cfi_same_value x30
2:	bl leaf
	cbz x0, 3f
3:	ldp x29, x30, [sp], 16
	ret
	.cfi_endproc
end misdescribed

// As NativeAOT describes a function: the prologue only.
function ahead_of_time
	.cfi_startproc
	stp x29, x30, [sp, -32]!
	.cfi_def_cfa_offset 32
	.cfi_offset x29, -32
	.cfi_offset x30, -24
	mov x29, sp
	.cfi_def_cfa_register x29
	bl framed
	adr x3, leaf
	ldp x29, x30, [sp], 32
	br x3
	.cfi_endproc
end ahead_of_time

// Runs a handler with the frame pointer of the handler's method, as the runtime does.
function call_handler
	.cfi_startproc
	stp x29, x30, [sp, -96]!
	.cfi_def_cfa_offset 96
	.cfi_offset x29, -96
	.cfi_offset x30, -88
	mov x29, x20
	blr x0
	ldp x29, x30, [sp], 96
	ret
	.cfi_endproc
end call_handler

// As in longjmp.
function restore_context
	.cfi_startproc
	ldp x29, x30, [x16, 240]
	ldp x16, x17, [x16, 256]
	mov sp, x16
	br x17
	.cfi_endproc
end restore_context

// The rest has no call-frame information.
	nop
function sigreturn
	mov x8, 139
	svc 0
end sigreturn

// musl's first code of a thread.
function clone
	mov x8, 220
	svc 0
	cbz x0, 1f
	ret
1:	ldp x1, x0, [sp], 16
	blr x1
	mov x8, 93
	svc 0
end clone

function fork
	mov x8, 220
	svc 0
	cbz x0, 1f
	ret
1:	ret
end fork

// musl has no frame pointers, and the function that runs a thread never returns.
function thread_start
	sub sp, sp, 48
	mov x1, 1
	stp x19, x30, [sp, 16]
	bl without_frame_pointer
	bl stop
end thread_start

function without_frame_pointer
	cbz x1, 1f
	str x30, [sp, -16]!
	bl import
	ldr x30, [sp], 16
1:	ret
end without_frame_pointer

// The JIT's shapes.
function framed
	stp x29, x30, [sp, -32]!
	str x19, [sp, 24]
	mov x29, sp
	mov x19, 2
1:	bl stub
	sub x19, x19, 1
	cbnz x19, 1b
	mov x30, 7 // It is a register like any other.
	mov x20, x29
	adr x0, handler
	bl call_handler
	ldr x19, [sp, 24]
	ldp x29, x30, [sp], 32
	ret
end framed

function handler
	stp x29, x30, [sp, -48]!
	bl leaf
	ldp x29, x30, [sp], 48
	ret
end handler

function stub
	adr x11, allocating
	br x11
end stub

function allocating
	sub sp, sp, 64
	stp x29, x30, [sp, 48]
	add x29, sp, 48
	mov x0, 96
	sub sp, sp, x0
	bl replaced
	sub sp, x29, 48
	ldp x29, x30, [sp, 48]
	add sp, sp, 64
	ret
end allocating

// On-stack replacement: a second frame on top of the first, and one epilogue for both.
function replaced
	stp x29, x30, [sp, -64]!
	mov x29, sp
	bl switching
	ldp x29, x30, [sp], 64
	sub sp, sp, 64
	stp x29, x30, [sp, -16]!
	mov x29, sp
	bl switching
	ldp x29, x30, [sp], 16
	add sp, sp, 64
	ret
end replaced

function switching
	stp x29, x30, [sp, -16]!
	mov x29, sp
	adr x1, 1f
	mov x2, 4
	add x1, x1, x2
	br x1
1:	bl leaf
	bl huge
	ldp x29, x30, [sp], 16
	b leaf
end switching

function huge
	stp x19, x20, [sp, -16]!
	mov x9, 0x9000
	sub sp, sp, x9
	stp x29, x30, [sp]
	mov x29, sp
	bl leaf
	mov x17, 0x9000
	ldp x29, x30, [sp]
	mov x0, x1
	add sp, sp, x17
	ldp x19, x20, [sp], 16
	ret
end huge

function endless
	sub sp, sp, 80
	stp x29, x30, [sp, 16]
	add x29, sp, 16
	mov x20, x29
	adr x0, rethrowing
1:	bl call_handler
	b 1b
end endless

function rethrowing
	stp x29, x30, [sp, -32]!
	bl stop
	brk 0
end rethrowing

function stop
	mov x1, 0
	cbnz x1, leaf
	brk 1
end stop

function leaf
	mov x0, 0
	ret
end leaf
