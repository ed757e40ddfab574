from .kde import KDE as KDE
