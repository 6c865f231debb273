from .maps import embedding as embedding
from .rates import survey as survey
from .residuals import continua as continua
from .saving import save as save
from .sheets import contact_sheet as contact_sheet
from .spectra import spectrum as spectrum
from .stacks import stack as stack
