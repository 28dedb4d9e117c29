/* A boot sector that loads the program behind it at 0x10000 and calls it in 64-bit mode with AVX-512. */
    .code16
    mov     $0x1000, %si
    mov     $1, %di
sector:
    mov     %di, %ax                /* a floppy has 18 sectors a track and two sides */
    mov     $18, %bl
    div     %bl
    mov     %ah, %cl
    inc     %cl
    mov     %al, %dh
    and     $1, %dh
    shr     $1, %al
    mov     %al, %ch
    mov     %si, %es
    xor     %bx, %bx
    mov     $0x0201, %ax
    int     $0x13
    add     $0x20, %si
    inc     %di
    cmp     $0x8000, %si
    jne     sector

    cli
    xor     %ax, %ax
    mov     %ax, %ds
    mov     %ax, %es
    mov     $0x1000, %di
    mov     $0x3000, %cx
    rep stosb
    movl    $0x2003, 0x1000         /* page tables that map the first 4 MiB to themselves */
    movl    $0x3003, 0x2000
    movl    $0x000083, 0x3000
    movl    $0x200083, 0x3008
    mov     $0x1000, %eax
    mov     %eax, %cr3
    mov     $0x40620, %eax          /* PAE, SSE and XSAVE */
    mov     %eax, %cr4
    mov     $0xc0000080, %ecx       /* long mode */
    rdmsr
    or      $0x100, %eax
    wrmsr
    lgdt    descriptor
    mov     $0x80000033, %eax       /* paging and protection */
    mov     %eax, %cr0
    ljmp    $8, $wide

    .code64
wide:
    xor     %ecx, %ecx
    xor     %edx, %edx
    mov     $0xe7, %eax             /* the x87, SSE, AVX and AVX-512 states */
    xsetbv
    mov     $0x400000, %esp
    mov     $0x10000, %eax
    call    *%rax

table:
    .quad 0, 0x00209a0000000000
descriptor:
    .word 15
    .long table
    .org 510
    .word 0xaa55
