# The man pages and completions. They are made from the texts of --help in the linked program, which
# is read and never run, so that a cross build makes the same ones.
BASHDIR ?= $(DATADIR)/bash-completion/completions
ZSHDIR ?= $(DATADIR)/zsh/site-functions
LLVM_OBJCOPY ?= llvm-objcopy
PYTHON ?= python3

.PHONY: manual install-manual
manual: $(BUILD)/manual/_braid
all: manual
install: install-manual

# That file is the last to be written.
$(BUILD)/manual/_braid: $(BUILD)/braid $(wildcard scripts/manual/*.*)
	rm -rf $(@D) && mkdir $(@D)
	$(LLVM_OBJCOPY) --output-target binary --only-section braid_help $< $(@D)/help
	$(PYTHON) -B scripts/manual/generate.py $(@D)/help $(VERSION) $(@D)

install-manual: manual
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(MANDIR)'/man1 $(BUILD)/manual/*.1
	$(INSTALL) -D -m 644 $(BUILD)/manual/braid.bash '$(DESTDIR)$(BASHDIR)'/braid
	$(INSTALL) -D -m 644 -t '$(DESTDIR)$(ZSHDIR)' $(BUILD)/manual/_braid
